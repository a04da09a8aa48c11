package present

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func NodeStub(n *structs.Node) *api.NodeStub {
	stub := &api.NodeStub{
		ID: string(n.ID), Name: n.Info.Name, Address: n.Info.Address, Version: n.Info.Version,
		Datacenter: n.Info.Datacenter, NodeClass: n.Info.Class, NodePool: n.Info.Pool,
		Drain: n.Drain != nil, SchedulingEligibility: api.Eligible, Status: string(n.Status),
		Drivers: eachValue(n.Info.Drivers, func(d structs.DriverInfo) *api.DriverInfo {
			return &api.DriverInfo{Detected: d.Detected, Healthy: d.Healthy, HealthDescription: d.Description}
		}),
		Indexes: Indexes(n.CreateIndex, n.ModifyIndex), OutOfService: n.OutOfService, StatusSince: n.StatusSince,
	}
	if n.Ineligible || n.Drain != nil || n.ShutdownRun != "" || n.OutOfService {
		stub.SchedulingEligibility = api.Ineligible
	}
	if n.Disconnected {
		stub.Status = api.NodeDisconnected
	}
	if n.ShutdownRun != "" {
		stub.StatusDescription = "its machine was told to shut down"
	}
	if n.OutOfService {
		stub.StatusDescription = "declared out of service"
	}
	if d := n.LastDrain; d != nil {
		stub.LastDrain = &api.DrainRecord{Status: string(d.Status), StartedAt: d.StartedAt, UpdatedAt: d.UpdatedAt, Meta: d.Meta}
	}
	return stub
}

func Node(c *rest.Call, snap *state.Snapshot, n *structs.Node) *api.Node {
	view := &api.Node{
		NodeStub: *NodeStub(n), HTTPAddr: n.Info.HTTPAddr, TLSEnabled: n.Info.TLS,
		Attributes: n.Info.Attributes, Meta: n.Info.Meta, MaxKillTimeout: n.Info.MaxKillTimeout,
		NodeResources: nodeResourcesView(n.Info.Total), ReservedResources: nodeResourcesView(n.Info.Reserved),
		HostVolumes: eachValue(n.Info.HostVolumes, func(v structs.HostVolume) api.HostVolume { return api.HostVolume(v) }),
		Features:    Each(n.Info.Features, func(f structs.Feature) string { return string(f) }),
		Events: Each(n.Events, func(e structs.NodeEvent) api.NodeEvent {
			return api.NodeEvent{Message: e.Message, Subsystem: e.Subsystem, Timestamp: e.At}
		}),
		CSIControllerPlugins: map[string]*api.CSIInfo{}, CSINodePlugins: map[string]*api.CSIInfo{},
	}
	showWitnesses(view, snap, n)
	for _, d := range n.Info.Devices {
		view.Devices = structs.Overlay(view.Devices, map[string]string{d.ID: d.Vendor + "/" + d.Type + "/" + d.Model})
	}
	view.HostNetworks = map[string]api.HostNetwork{}
	for name, address := range n.Info.Networks {
		view.HostNetworks[name] = api.HostNetwork{Name: name, Address: address}
	}
	if d := n.Drain; d != nil {
		view.DrainStrategy = &api.DrainStrategy{
			DrainSpec: api.DrainSpec{Deadline: d.Deadline, IgnoreSystemJobs: d.IgnoreSystemJobs}, ForceDeadline: d.ForceAt(), StartedAt: d.StartedAt,
		}
	}
	for instance := range snap.NodeInstances(n.ID) {
		role := view.CSINodePlugins
		if instance.Role == structs.PluginController {
			role = view.CSIControllerPlugins
		}
		role[string(instance.Plugin)] = PluginInstance(instance, n, InstanceAlloc(c, snap, instance))
	}
	return view
}

func nodeResourcesView(r structs.NodeResources) *api.NodeResources {
	return &api.NodeResources{
		CPU: api.CPUResources{Shares: r.CPU}, Memory: api.MemoryResources{MemoryMB: r.MemoryMB}, Disk: api.DiskResources{DiskMB: r.DiskMB},
	}
}

// InstanceAlloc returns the allocation that runs the instance, or nil if there is none that the token may read.
func InstanceAlloc(c *rest.Call, snap *state.Snapshot, i *structs.PluginInstance) *workload.Allocation {
	if alloc := snap.Alloc(i.Alloc); alloc != nil && c.ReadsJobs(alloc.Namespace) {
		return alloc
	}
	return nil
}

// PluginInstance always has its role's info, answered or not: Nomad's CLI panics without it.
func PluginInstance(i *structs.PluginInstance, node *structs.Node, alloc *workload.Allocation) *api.CSIInfo {
	view := &api.CSIInfo{
		PluginID: string(i.Plugin), AllocID: string(ValueOf(alloc).ID),
		Healthy: i.Healthy, HealthDescription: i.Description, UpdateTime: i.UpdatedAt,
	}
	if node == nil || node.Status == structs.NodeDown {
		view.Healthy, view.HealthDescription = false, "its node is down"
	}
	if i.Role == structs.PluginController {
		can := ValueOf(i.Controller)
		view.RequiresControllerPlugin, view.RequiresTopologies = true, can.Topology
		view.ControllerInfo = &api.CSIControllerInfo{
			SupportsCreateDelete: can.CreateDelete, SupportsAttachDetach: can.Attach, SupportsReadOnlyAttach: can.AttachReadOnly,
			SupportsListVolumes: can.ListVolumes, SupportsListVolumesAttachedNodes: can.ListPublishedNodes,
			SupportsCreateDeleteSnapshot: can.Snapshot, SupportsListSnapshots: can.ListSnapshots, SupportsClone: can.Clone,
			SupportsGetCapacity: can.GetCapacity, SupportsGet: can.GetVolume, SupportsCondition: can.Condition,
			SupportsExpand: can.Expand, SupportsModify: can.Modify,
		}
		return view
	}
	info := ValueOf(i.NodeInfo)
	view.RequiresControllerPlugin, view.RequiresTopologies = info.NeedsController, len(info.Topology) > 0
	view.NodeInfo = &api.CSINodeInfo{
		ID: info.ExternalNodeID, MaxVolumes: info.MaxVolumes,
		RequiresNodeStageVolume: info.Stage, SupportsStats: info.Stats, SupportsExpand: info.Expand, SupportsCondition: info.Condition,
	}
	if len(info.Topology) > 0 {
		view.NodeInfo.AccessibleTopology = &api.CSITopology{Segments: info.Topology}
	}
	return view
}

func NodeID(n *structs.Node) string { return string(n.ID) }
