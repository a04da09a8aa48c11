package httpapi

import (
	"cmp"
	"math"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// providerPage reads the paging of a list that a plugin makes. Its tokens are the plugin's own.
func (c *call) providerPage() (structs.ListRequest, error) {
	size, err := c.number("per_page")
	return structs.ListRequest{PerPage: int32(min(size, math.MaxInt32)), Token: c.params.Get("next_token")}, err
}

// hidesDisk reports whether the provider's disk is recorded in a namespace that the token cannot list.
func (c *call) hidesDisk(snap *state.Snapshot, plugin structs.PluginID, externalID string) bool {
	v := snap.VolumeByExternalID(plugin, externalID)
	return v != nil && !c.may(v.Spec.Namespace)
}

func listExternalVolumes(c *call) (any, error) {
	id, noPlugin := c.required("plugin_id")
	page, badPage := c.providerPage()
	if err := cmp.Or(noPlugin, badPage); err != nil {
		return nil, err
	}
	plugin := structs.PluginID(id)
	disks, next, err := c.server.Volumes.ListProviderVolumes(c.ctx, plugin, page)
	if err != nil {
		return nil, err
	}
	reply, snap := &api.ExternalVolumes{Volumes: []*api.ExternalVolume{}, NextToken: next}, c.snapshot()
	for _, disk := range disks {
		if !c.hidesDisk(snap, plugin, disk.ExternalID) {
			reply.Volumes = append(reply.Volumes, &api.ExternalVolume{
				ExternalID: disk.ExternalID, CapacityBytes: disk.Capacity, VolumeContext: disk.Context,
				CloneID: disk.Source.VolumeID, SnapshotID: disk.Source.SnapshotID, PublishedExternalNodeIDs: disk.PublishedNodes,
				IsAbnormal: disk.Condition.Abnormal, Status: disk.Condition.Message,
			})
		}
	}
	c.setIndex(snap.Index())
	return reply, nil
}
