package csi

import (
	"context"

	spec "github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/pannier-io/pannier/structs"
)

// Mount is one use of a volume on this node. The way down needs only its ID and paths.
type Mount struct {
	ExternalID string
	// Staging and Target are paths as the plugin sees them. Staging is empty if the plugin does not stage.
	Staging, Target         string
	Access                  structs.Access
	Options                 structs.MountOptions
	Context, PublishContext map[string]string
	Secrets                 structs.Secrets
}

func (c *Client) nodeCapability(m Mount) *spec.VolumeCapability {
	return capability(m.Access.Capability, m.Options, c.can.Load().node[spec.NodeServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER])
}

// Stages reports whether the plugin has a staging step.
func (c *Client) Stages() bool {
	return c.can.Load().node[spec.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME]
}

// Stage is NodeStageVolume. The staging folder must exist.
func (c *Client) Stage(ctx context.Context, m Mount) error {
	if !c.Stages() {
		return nil
	}
	_, err := c.node.NodeStageVolume(ctx, &spec.NodeStageVolumeRequest{
		VolumeId: m.ExternalID, StagingTargetPath: m.Staging, VolumeCapability: c.nodeCapability(m),
		PublishContext: m.PublishContext, VolumeContext: m.Context, Secrets: m.Secrets,
	})
	return err
}

// Publish is NodePublishVolume. The target's parent must exist.
func (c *Client) Publish(ctx context.Context, m Mount) error {
	_, err := c.node.NodePublishVolume(ctx, &spec.NodePublishVolumeRequest{
		VolumeId: m.ExternalID, StagingTargetPath: m.Staging, TargetPath: m.Target,
		VolumeCapability: c.nodeCapability(m), Readonly: m.Access.ReadOnly,
		PublishContext: m.PublishContext, VolumeContext: m.Context, Secrets: m.Secrets,
	})
	return err
}

// Unpublish is NodeUnpublishVolume.
func (c *Client) Unpublish(ctx context.Context, m Mount) error {
	_, err := c.node.NodeUnpublishVolume(ctx, &spec.NodeUnpublishVolumeRequest{VolumeId: m.ExternalID, TargetPath: m.Target})
	return err
}

// Unstage is NodeUnstageVolume.
func (c *Client) Unstage(ctx context.Context, m Mount) error {
	if !c.Stages() {
		return nil
	}
	_, err := c.node.NodeUnstageVolume(ctx, &spec.NodeUnstageVolumeRequest{VolumeId: m.ExternalID, StagingTargetPath: m.Staging})
	return err
}

// Expand is NodeExpandVolume. It returns the new capacity, or zero if that is unknown.
func (c *Client) Expand(ctx context.Context, m Mount, least, most int64) (int64, error) {
	if !c.can.Load().node[spec.NodeServiceCapability_RPC_EXPAND_VOLUME] {
		return 0, c.lacks("expand volumes on a node")
	}
	reply, err := c.node.NodeExpandVolume(ctx, &spec.NodeExpandVolumeRequest{
		VolumeId: m.ExternalID, VolumePath: m.Target, StagingTargetPath: m.Staging,
		CapacityRange: capacityRange(least, most), VolumeCapability: c.nodeCapability(m), Secrets: m.Secrets,
	})
	return reply.GetCapacityBytes(), err
}

// Measure returns a mount's usage and condition, or nil if the plugin tells neither.
func (c *Client) Measure(ctx context.Context, m Mount) (*structs.VolumeUsage, error) {
	var usage *structs.VolumeUsage
	var err error
	has := c.can.Load().node
	if has[spec.NodeServiceCapability_RPC_GET_VOLUME_STATS] || has[oldNodeCondition] {
		usage, err = c.stats(ctx, m)
	}
	if !has[spec.NodeServiceCapability_RPC_GET_VOLUME_HEALTH] {
		return usage, err
	}
	// A volume too ill to be measured is the one whose health matters most.
	reply, healthErr := c.node.NodeGetVolumeHealth(ctx, &spec.NodeGetVolumeHealthRequest{
		VolumeId: m.ExternalID, VolumePublishPath: m.Target, StagingTargetPath: m.Staging,
	})
	if healthErr != nil {
		if usage == nil {
			return nil, healthErr
		}
		return usage, nil
	}
	if usage == nil {
		usage = &structs.VolumeUsage{}
	}
	if health := condition(reply.GetVolumeHealth(), nil); health.Abnormal {
		usage.Condition = health
	}
	return usage, nil
}

func (c *Client) stats(ctx context.Context, m Mount) (*structs.VolumeUsage, error) {
	reply, err := c.node.NodeGetVolumeStats(ctx, &spec.NodeGetVolumeStatsRequest{
		VolumeId: m.ExternalID, VolumePath: m.Target, StagingTargetPath: m.Staging,
	})
	if err != nil {
		return nil, err
	}
	usage := &structs.VolumeUsage{Condition: oldCondition(reply)}
	for _, figure := range reply.GetUsage() {
		switch figure.GetUnit() {
		case spec.VolumeUsage_BYTES:
			usage.UsedBytes, usage.TotalBytes = figure.GetUsed(), figure.GetTotal()
		case spec.VolumeUsage_INODES:
			// CephFS has no limit, which some drivers report as one more in use than there are.
			if figure.GetUsed() <= figure.GetTotal() {
				usage.UsedInodes, usage.TotalInodes = figure.GetUsed(), figure.GetTotal()
			}
		}
	}
	return usage, nil
}
