package csi

import (
	"context"
	"maps"
	"slices"

	"github.com/pannier-io/pannier/structs/errs"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"

	"github.com/pannier-io/pannier/structs"
)

// validate refuses only what the plugin does: drivers confirm loosely, or say nothing at all.
func (c *controllerCall) validate(ctx context.Context, r *structs.ValidateRequest) error {
	if !c.can.Load().service[spec.PluginCapability_Service_CONTROLLER_SERVICE] {
		return nil
	}
	request := &spec.ValidateVolumeCapabilitiesRequest{
		VolumeId: r.ExternalID, VolumeContext: r.Context, Parameters: r.Parameters, Secrets: c.secrets,
		// Some drivers that take the precise modes know only the classic ones here.
		VolumeCapabilities: convertAll(r.Capabilities, func(one structs.Capability) *spec.VolumeCapability { return capability(one, r.MountOptions, false) }),
	}
	reply, err := c.controller.ValidateVolumeCapabilities(ctx, request)
	if hasCode(err, codes.Unimplemented) {
		return nil
	} else if err != nil {
		return err
	}
	why := ""
	if reply.GetMessage() != "" {
		why = ": " + scrub(reply.GetMessage(), hiddenIn(request))
	}
	if reply.GetConfirmed() == nil && why != "" {
		return errs.Errorf(errs.Infeasible, "plugin %q refuses the capabilities%s", c.plugin, why)
	}
	confirmed := reply.GetConfirmed().GetVolumeCapabilities()
	for _, asked := range r.Capabilities {
		if len(confirmed) > 0 && !slices.ContainsFunc(confirmed, func(one *spec.VolumeCapability) bool { return covers(one, asked) }) {
			return errs.Errorf(errs.Infeasible, "plugin %q confirms other capabilities than (%s)%s", c.plugin, asked, why)
		}
	}
	c.result.Unconfirmed = reply.GetConfirmed() == nil
	return nil
}

// covers reports whether a confirmed capability allows all that is asked. What it leaves out, it does not limit.
func covers(confirmed *spec.VolumeCapability, asked structs.Capability) bool {
	if confirmed.GetAccessType() != nil && (confirmed.GetBlock() != nil) != (asked.AttachmentMode == structs.BlockDevice) {
		return false
	}
	switch mode := asked.AccessMode; confirmed.GetAccessMode().GetMode() {
	case spec.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY:
		return mode == structs.SingleNodeReader
	case spec.VolumeCapability_AccessMode_SINGLE_NODE_WRITER,
		spec.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER, spec.VolumeCapability_AccessMode_SINGLE_NODE_MULTI_WRITER:
		return mode.SingleNode()
	case spec.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY:
		return mode.ReaderOnly()
	case spec.VolumeCapability_AccessMode_MULTI_NODE_SINGLE_WRITER:
		return mode != structs.MultiNodeMultiWriter
	}
	return true
}

func (c *controllerCall) listVolumes(ctx context.Context, r *structs.ListRequest) error {
	if !c.info.ListVolumes {
		return c.lacks("list volumes")
	}
	reply, err := c.controller.ListVolumes(ctx, &spec.ListVolumesRequest{MaxEntries: r.PerPage, StartingToken: r.Token})
	if err != nil {
		return err
	}
	for _, entry := range reply.GetEntries() {
		volume := providerVolume(entry.GetVolume())
		if c.info.ListPublishedNodes {
			volume.PublishedNodes = entry.GetStatus().GetPublishedNodeIds()
		}
		volume.Condition = oldCondition(entry.GetStatus())
		c.result.Volumes = append(c.result.Volumes, volume)
	}
	c.result.NextToken = reply.GetNextToken()
	if c.can.Load().controller[spec.ControllerServiceCapability_RPC_LIST_VOLUME_HEALTH] {
		return c.addHealth(ctx)
	}
	return nil
}

// addHealth fills in the conditions of the listed volumes from the plugin's own list of them.
func (c *controllerCall) addHealth(ctx context.Context) error {
	request := &spec.ControllerListVolumeHealthRequest{Secrets: c.secrets}
	conditions := map[string]structs.Condition{}
	for {
		reply, err := c.controller.ControllerListVolumeHealth(ctx, request)
		if err != nil {
			return err
		}
		for _, health := range reply.GetEntries() {
			conditions[health.GetVolumeId()] = condition(health, slices.Collect(maps.Values(c.secrets)))
		}
		if request.StartingToken = reply.GetNextToken(); request.StartingToken == "" {
			break
		}
	}
	for i := range c.result.Volumes {
		if found := conditions[c.result.Volumes[i].ExternalID]; found.Abnormal {
			c.result.Volumes[i].Condition = found
		}
	}
	return nil
}

func (c *controllerCall) listSnapshots(ctx context.Context, r *structs.ListRequest) error {
	if !c.info.ListSnapshots {
		return c.lacks("list snapshots")
	}
	reply, err := c.controller.ListSnapshots(ctx, &spec.ListSnapshotsRequest{
		MaxEntries: r.PerPage, StartingToken: r.Token, SourceVolumeId: r.ExternalVolumeID, SnapshotId: r.SnapshotID, Secrets: c.secrets,
	})
	for _, entry := range reply.GetEntries() {
		c.result.Snapshots = append(c.result.Snapshots, providerSnapshot(entry.GetSnapshot()))
	}
	c.result.NextToken = reply.GetNextToken()
	return err
}
