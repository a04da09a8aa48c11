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

// validate accepts whatever a plugin has no means to judge.
func (c *controllerCall) validate(ctx context.Context, r *structs.ValidateRequest) error {
	if !c.can.Load().service[spec.PluginCapability_Service_CONTROLLER_SERVICE] {
		return nil
	}
	request := &spec.ValidateVolumeCapabilitiesRequest{
		VolumeId: r.ExternalID, VolumeContext: r.Context, Parameters: r.Parameters, Secrets: c.secrets,
		VolumeCapabilities: c.controllerCapabilities(r.MountOptions, r.Capabilities...),
	}
	reply, err := c.controller.ValidateVolumeCapabilities(ctx, request)
	switch {
	case hasCode(err, codes.Unimplemented):
		return nil
	case err != nil:
		return err
	}
	for i, asked := range request.VolumeCapabilities {
		confirms := func(confirmed *spec.VolumeCapability) bool {
			return confirmed.GetAccessMode().GetMode() == asked.GetAccessMode().GetMode() && (confirmed.GetBlock() == nil) == (asked.GetBlock() == nil)
		}
		if slices.ContainsFunc(reply.GetConfirmed().GetVolumeCapabilities(), confirms) {
			continue
		}
		why := ""
		if reply.GetMessage() != "" {
			why = ": " + scrub(reply.GetMessage(), hiddenIn(request))
		}
		return errs.Errorf(errs.Infeasible, "plugin %q does not confirm the capability (%s)%s", c.plugin, r.Capabilities[i], why)
	}
	return nil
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
		MaxEntries: r.PerPage, StartingToken: r.Token, SourceVolumeId: r.ExternalVolumeID, Secrets: c.secrets,
	})
	for _, entry := range reply.GetEntries() {
		c.result.Snapshots = append(c.result.Snapshots, providerSnapshot(entry.GetSnapshot()))
	}
	c.result.NextToken = reply.GetNextToken()
	return err
}
