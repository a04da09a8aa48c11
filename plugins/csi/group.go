package csi

import (
	"context"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// takesGroupSnapshots bears with a plugin that announces the service and does not run it, as its volumes work all the same.
func (c *Client) takesGroupSnapshots(ctx context.Context) (bool, error) {
	reply, err := c.groups.GroupControllerGetCapabilities(ctx, &spec.GroupControllerGetCapabilitiesRequest{})
	if hasCode(err, codes.Unimplemented) {
		return false, nil
	}
	has := setOf(reply.GetCapabilities(), func(p *spec.GroupControllerServiceCapability) spec.GroupControllerServiceCapability_RPC_Type {
		return p.GetRpc().GetType()
	})
	return has[spec.GroupControllerServiceCapability_RPC_CREATE_DELETE_GET_VOLUME_GROUP_SNAPSHOT], err
}

func (c *controllerCall) groupSnapshot(ctx context.Context, r *structs.GroupSnapshotRequest) error {
	if !c.info.GroupSnapshot {
		return c.lacks("take group snapshots")
	}
	reply, err := c.groups.CreateVolumeGroupSnapshot(ctx, &spec.CreateVolumeGroupSnapshotRequest{
		Name: r.Name, SourceVolumeIds: r.ExternalVolumeIDs, Secrets: c.secrets,
	})
	if err != nil {
		return err
	}
	group := reply.GetGroupSnapshot()
	if group.GetGroupSnapshotId() == "" {
		return errs.Errorf(errs.Uncertain, "CreateVolumeGroupSnapshot: plugin %q answered with no group snapshot ID", c.plugin)
	}
	c.result.Snapshot = new(providerSnapshot(&spec.Snapshot{
		SnapshotId: group.GetGroupSnapshotId(), CreationTime: group.GetCreationTime(), ReadyToUse: group.GetReadyToUse(),
	}))
	c.result.Snapshots = convertAll(group.GetSnapshots(), providerSnapshot)
	return nil
}

func (c *controllerCall) deleteGroupSnapshot(ctx context.Context, r *structs.DeleteGroupRequest) error {
	if !c.info.GroupSnapshot {
		return c.lacks("delete group snapshots")
	}
	_, err := c.groups.DeleteVolumeGroupSnapshot(ctx, &spec.DeleteVolumeGroupSnapshotRequest{
		GroupSnapshotId: r.ExternalID, SnapshotIds: r.MemberIDs, Secrets: c.secrets,
	})
	return unlessGone(err)
}
