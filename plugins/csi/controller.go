package csi

import (
	"context"
	"errors"
	"time"

	"github.com/pannier-io/pannier/structs/errs"

	spec "github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/pannier-io/pannier/structs"
)

// controllerCall is one call on its way: what it may use, and what it has found.
type controllerCall struct {
	*Client
	info    *structs.ControllerInfo
	secrets structs.Secrets
	result  structs.ControllerResult
}

// Control makes the controller call. The context, not the call's Timeout, bounds it.
func (c *Client) Control(ctx context.Context, call *structs.ControllerCall) (*structs.ControllerResult, error) {
	making := &controllerCall{Client: c, info: c.can.Load().controllerInfo(), secrets: call.Secrets}
	began := time.Now()
	if err := making.dispatch(ctx, call); err != nil {
		return nil, err
	}
	making.result.Took = time.Since(began)
	return &making.result, nil
}

func (c *controllerCall) dispatch(ctx context.Context, call *structs.ControllerCall) error {
	switch {
	case call.Create != nil:
		return c.create(ctx, call.Create)
	case call.Delete != nil:
		return c.delete(ctx, call.Delete)
	case call.Attach != nil:
		return c.attach(ctx, call.Attach)
	case call.Detach != nil:
		return c.detach(ctx, call.Detach)
	case call.Expand != nil:
		return c.expand(ctx, call.Expand)
	case call.Modify != nil:
		return c.modify(ctx, call.Modify)
	case call.Snapshot != nil:
		return c.snapshot(ctx, call.Snapshot)
	case call.DeleteSnapshot != nil:
		return c.deleteSnapshot(ctx, call.DeleteSnapshot)
	case call.GroupSnapshot != nil:
		return c.groupSnapshot(ctx, call.GroupSnapshot)
	case call.DeleteGroupSnapshot != nil:
		return c.deleteGroupSnapshot(ctx, call.DeleteGroupSnapshot)
	case call.Validate != nil:
		return c.validate(ctx, call.Validate)
	case call.ListVolumes != nil:
		return c.listVolumes(ctx, call.ListVolumes)
	case call.ListSnapshots != nil:
		return c.listSnapshots(ctx, call.ListSnapshots)
	}
	return errs.Errorf(errs.Unavailable, "the agent that runs plugin %q is too old for this call", c.plugin)
}

func (c *controllerCall) create(ctx context.Context, r *structs.CreateRequest) error {
	switch {
	case !c.info.CreateDelete:
		return c.lacks("create volumes")
	case r.Source.VolumeID != "" && !c.info.Clone:
		return c.lacks("clone volumes")
	case r.Source.SnapshotID != "" && !c.info.Snapshot:
		return c.lacks("restore snapshots")
	case len(r.MutableParameters) > 0 && !c.info.Modify:
		return c.lacks("take mutable parameters")
	case len(r.Topology.Required) > 0 && !c.info.Topology:
		return c.lacks("place volumes in a topology")
	}
	request := &spec.CreateVolumeRequest{
		Name: r.Name, CapacityRange: capacityRange(r.CapacityMin, r.CapacityMax),
		VolumeCapabilities: c.controllerCapabilities(r.MountOptions, r.Capabilities...),
		Parameters:         r.Parameters, MutableParameters: r.MutableParameters, Secrets: c.secrets,
		VolumeContentSource: contentSource(r.Source),
	}
	if c.info.Topology {
		request.AccessibilityRequirements = topologyRequirement(r.Topology)
	}
	reply, err := c.controller.CreateVolume(ctx, request)
	if err != nil {
		return err
	}
	if reply.GetVolume().GetVolumeId() == "" {
		return errs.Errorf(errs.Uncertain, "CreateVolume: plugin %q answered with no volume ID", c.plugin)
	}
	c.result.Volume = new(providerVolume(reply.GetVolume()))
	return nil
}

func (c *controllerCall) delete(ctx context.Context, r *structs.DeleteRequest) error {
	if !c.info.CreateDelete {
		return c.lacks("delete volumes")
	}
	_, err := c.controller.DeleteVolume(ctx, &spec.DeleteVolumeRequest{VolumeId: r.ExternalID, Secrets: c.secrets})
	return unlessGone(err)
}

// unlessGone forgives plugins that answer a repeated delete with NotFound, where CSI asks for OK.
func unlessGone(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// attach and detach have nothing to do for a plugin that does not attach.
func (c *controllerCall) attach(ctx context.Context, r *structs.AttachRequest) error {
	if !c.info.Attach {
		return nil
	}
	reply, err := c.controller.ControllerPublishVolume(ctx, &spec.ControllerPublishVolumeRequest{
		VolumeId: r.ExternalID, NodeId: r.ExternalNodeID,
		VolumeCapability: c.controllerCapabilities(r.MountOptions, r.Access.Capability)[0],
		Readonly:         r.Access.ReadOnly && c.info.AttachReadOnly,
		VolumeContext:    r.Context, Secrets: c.secrets,
	})
	c.result.PublishContext = reply.GetPublishContext()
	return err
}

func (c *controllerCall) detach(ctx context.Context, r *structs.DetachRequest) error {
	switch {
	case !c.info.Attach:
		return nil
	case r.ExternalNodeID == "" && !r.EveryNode:
		return errs.Errorf(errs.Infeasible, "a detach with no node ID would detach the volume from every node")
	}
	_, err := c.controller.ControllerUnpublishVolume(ctx, &spec.ControllerUnpublishVolumeRequest{
		VolumeId: r.ExternalID, NodeId: r.ExternalNodeID, Secrets: c.secrets,
	})
	return err
}

func (c *controllerCall) expand(ctx context.Context, r *structs.ExpandRequest) error {
	if !c.info.Expand {
		return c.lacks("expand volumes")
	}
	request := &spec.ControllerExpandVolumeRequest{
		VolumeId: r.ExternalID, CapacityRange: capacityRange(r.CapacityMin, r.CapacityMax), Secrets: c.secrets,
	}
	if r.Capability != (structs.Capability{}) {
		request.VolumeCapability = c.controllerCapabilities(r.MountOptions, r.Capability)[0]
	}
	reply, err := c.controller.ControllerExpandVolume(ctx, request)
	c.result.Capacity, c.result.NodeExpansion = reply.GetCapacityBytes(), reply.GetNodeExpansionRequired()
	return err
}

func (c *controllerCall) modify(ctx context.Context, r *structs.ModifyRequest) error {
	if !c.info.Modify {
		return c.lacks("modify volumes")
	}
	_, err := c.controller.ControllerModifyVolume(ctx, &spec.ControllerModifyVolumeRequest{
		VolumeId: r.ExternalID, MutableParameters: r.Parameters, Secrets: c.secrets,
	})
	return err
}

func (c *controllerCall) snapshot(ctx context.Context, r *structs.SnapshotRequest) error {
	if !c.info.Snapshot {
		return c.lacks("take snapshots")
	}
	reply, err := c.controller.CreateSnapshot(ctx, &spec.CreateSnapshotRequest{
		SourceVolumeId: r.ExternalVolumeID, Name: r.Name, Parameters: r.Parameters, Secrets: c.secrets,
	})
	if err != nil {
		return err
	}
	if reply.GetSnapshot().GetSnapshotId() == "" {
		return errs.Errorf(errs.Uncertain, "CreateSnapshot: plugin %q answered with no snapshot ID", c.plugin)
	}
	c.result.Snapshot = new(providerSnapshot(reply.GetSnapshot()))
	return nil
}

func (c *controllerCall) deleteSnapshot(ctx context.Context, r *structs.DeleteRequest) error {
	if !c.info.Snapshot {
		return c.lacks("delete snapshots")
	}
	_, err := c.controller.DeleteSnapshot(ctx, &spec.DeleteSnapshotRequest{SnapshotId: r.ExternalID, Secrets: c.secrets})
	return unlessGone(err)
}
