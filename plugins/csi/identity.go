package csi

import (
	"context"
	"fmt"

	"github.com/pannier-io/pannier/structs/errs"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"

	"github.com/pannier-io/pannier/structs"
)

// Description is what a plugin says of itself.
type Description struct {
	Provider, Version string
	// Thawable is true if the plugin freezes file systems, and wants them thawed when it is lost.
	Thawable bool
	// Controller and Node are nil for a role that the plugin was not asked about.
	Controller *structs.ControllerInfo
	Node       *structs.NodePluginInfo
}

type capabilities struct {
	service    map[spec.PluginCapability_Service_Type]bool
	expansion  map[spec.PluginCapability_VolumeExpansion_Type]bool
	controller map[spec.ControllerServiceCapability_RPC_Type]bool
	node       map[spec.NodeServiceCapability_RPC_Type]bool

	groupSnapshots, drafts bool
}

// Probe returns nil if the plugin is ready for calls.
func (c *Client) Probe(ctx context.Context) error {
	// The caller sets the pace of probes; gRPC's own back-off would only add to it.
	c.conn.ResetConnectBackoff()
	reply, err := c.identity.Probe(ctx, &spec.ProbeRequest{})
	if err == nil && reply.GetReady() != nil && !reply.GetReady().GetValue() {
		return errs.Errorf(errs.Final, "the plugin says that it is not ready")
	}
	return err
}

// Describe asks the plugin what it can do in the roles of its type, and gates
// later calls by the answer. nodeID stands in for the provider's ID of the node
// if the plugin has no use for one.
func (c *Client) Describe(ctx context.Context, kind structs.PluginType, nodeID string) (Description, error) {
	info, err := c.identity.GetPluginInfo(ctx, &spec.GetPluginInfoRequest{})
	if err != nil {
		return Description{}, err
	}
	can, err := c.askCapabilities(ctx, kind)
	if err != nil {
		return Description{}, err
	}
	d := Description{Provider: scrub(info.GetName(), nil), Version: scrub(info.GetVendorVersion(), nil)}
	d.Thawable = info.GetManifest()[structs.ManifestThawable] == "true"
	can.drafts = info.GetManifest()[structs.ManifestDrafts] == "true"
	if kind.Provides(structs.PluginController) {
		d.Controller = can.controllerInfo()
	}
	if kind.Provides(structs.PluginNode) {
		if d.Node, err = c.describeNode(ctx, can, d.Controller, nodeID); err != nil {
			return Description{}, err
		}
	}
	c.can.Store(can)
	return d, nil
}

// askCapabilities keeps to the plugin's roles: some crash when asked about a service that they do not run.
func (c *Client) askCapabilities(ctx context.Context, kind structs.PluginType) (*capabilities, error) {
	plugin, err := c.identity.GetPluginCapabilities(ctx, &spec.GetPluginCapabilitiesRequest{})
	if err != nil {
		return nil, err
	}
	can := &capabilities{
		service: setOf(plugin.GetCapabilities(), func(p *spec.PluginCapability) spec.PluginCapability_Service_Type {
			return p.GetService().GetType()
		}),
		expansion: setOf(plugin.GetCapabilities(), func(p *spec.PluginCapability) spec.PluginCapability_VolumeExpansion_Type {
			return p.GetVolumeExpansion().GetType()
		}),
	}
	if kind.Provides(structs.PluginController) && can.service[spec.PluginCapability_Service_CONTROLLER_SERVICE] {
		reply, err := c.controller.ControllerGetCapabilities(ctx, &spec.ControllerGetCapabilitiesRequest{})
		if err != nil {
			return nil, err
		}
		can.controller = setOf(reply.GetCapabilities(), func(p *spec.ControllerServiceCapability) spec.ControllerServiceCapability_RPC_Type {
			return p.GetRpc().GetType()
		})
	}
	if kind.Provides(structs.PluginController) && can.service[spec.PluginCapability_Service_GROUP_CONTROLLER_SERVICE] {
		if can.groupSnapshots, err = c.takesGroupSnapshots(ctx); err != nil {
			return nil, err
		}
	}
	if kind.Provides(structs.PluginNode) {
		reply, err := c.node.NodeGetCapabilities(ctx, &spec.NodeGetCapabilitiesRequest{})
		if err != nil {
			return nil, err
		}
		can.node = setOf(reply.GetCapabilities(), func(p *spec.NodeServiceCapability) spec.NodeServiceCapability_RPC_Type {
			return p.GetRpc().GetType()
		})
	}
	return can, nil
}

func setOf[T any, K comparable](items []T, key func(T) K) map[K]bool {
	set := make(map[K]bool, len(items))
	for _, item := range items {
		set[key(item)] = true
	}
	return set
}

func (can *capabilities) controllerInfo() *structs.ControllerInfo {
	has := can.controller
	return &structs.ControllerInfo{
		CreateDelete:       has[spec.ControllerServiceCapability_RPC_CREATE_DELETE_VOLUME],
		Clone:              has[spec.ControllerServiceCapability_RPC_CLONE_VOLUME],
		Attach:             has[spec.ControllerServiceCapability_RPC_PUBLISH_UNPUBLISH_VOLUME],
		AttachReadOnly:     has[spec.ControllerServiceCapability_RPC_PUBLISH_READONLY],
		Snapshot:           has[spec.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT],
		ListSnapshots:      has[spec.ControllerServiceCapability_RPC_LIST_SNAPSHOTS],
		ListVolumes:        has[spec.ControllerServiceCapability_RPC_LIST_VOLUMES],
		ListPublishedNodes: has[spec.ControllerServiceCapability_RPC_LIST_VOLUMES_PUBLISHED_NODES],
		GetVolume:          has[spec.ControllerServiceCapability_RPC_GET_VOLUME],
		GetCapacity:        has[spec.ControllerServiceCapability_RPC_GET_CAPACITY],
		Condition:          has[oldControllerCondition] || has[spec.ControllerServiceCapability_RPC_LIST_VOLUME_HEALTH],
		Modify:             has[spec.ControllerServiceCapability_RPC_MODIFY_VOLUME],
		Expand:             has[spec.ControllerServiceCapability_RPC_EXPAND_VOLUME],
		ExpandOffline:      can.expansion[spec.PluginCapability_VolumeExpansion_OFFLINE] && !can.expansion[spec.PluginCapability_VolumeExpansion_ONLINE],
		Topology:           can.service[spec.PluginCapability_Service_VOLUME_ACCESSIBILITY_CONSTRAINTS],
		GroupSnapshot:      can.groupSnapshots,
		Drafts:             can.drafts,
	}
}

// describeNode takes a nil controller for one that runs elsewhere, if at all.
func (c *Client) describeNode(ctx context.Context, can *capabilities, controller *structs.ControllerInfo, nodeID string) (*structs.NodePluginInfo, error) {
	reply, err := c.node.NodeGetInfo(ctx, &spec.NodeGetInfoRequest{})
	if err != nil && !hasCode(err, codes.Unimplemented) {
		return nil, err
	}
	info := &structs.NodePluginInfo{
		ExternalNodeID:  reply.GetNodeId(),
		MaxVolumes:      max(reply.GetMaxVolumesPerNode(), 0),
		Topology:        reply.GetAccessibleTopology().GetSegments(),
		NeedsController: can.service[spec.PluginCapability_Service_CONTROLLER_SERVICE] && (controller == nil || controller.Attach),
		Stage:           can.node[spec.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME],
		Stats:           can.node[spec.NodeServiceCapability_RPC_GET_VOLUME_STATS],
		Expand:          can.node[spec.NodeServiceCapability_RPC_EXPAND_VOLUME],
		Condition:       can.node[oldNodeCondition] || can.node[spec.NodeServiceCapability_RPC_GET_VOLUME_HEALTH],
	}
	// Both go into each registration of the node, which must stay small.
	if err := structs.ValidateMap("the topology", info.Topology); err != nil {
		return nil, fmt.Errorf("NodeGetInfo: %w", err)
	}
	if len(info.ExternalNodeID) > structs.MaxMapSize {
		return nil, fmt.Errorf("NodeGetInfo: the node ID is %d bytes long; the limit is %d", len(info.ExternalNodeID), structs.MaxMapSize)
	}
	if info.ExternalNodeID == "" {
		if err == nil && info.NeedsController {
			return nil, fmt.Errorf("NodeGetInfo: plugin %q gave an empty node ID, so nothing could be attached here", c.plugin)
		}
		info.ExternalNodeID = nodeID
	}
	return info, nil
}
