package volumeapi

import (
	"cmp"
	"math"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// providerPage reads the paging of a list that a plugin makes.
func providerPage(c *rest.Call) (structs.ListRequest, error) {
	size, badSize := c.Params.Number("per_page")
	token, badToken := openPageToken(c, c.Params.Get("next_token"))
	return structs.ListRequest{PerPage: int32(min(size, math.MaxInt32)), Token: token}, cmp.Or(badSize, badToken)
}

// hidesDisk reports whether the provider's disk is recorded in a namespace that the token cannot list.
func hidesDisk(c *rest.Call, snap *state.Snapshot, plugin structs.PluginID, externalID string) bool {
	for v := range snap.VolumesByExternalID(plugin, externalID) {
		if !c.May(v.Spec.Namespace) {
			return true
		}
	}
	return false
}

// readsDisk reports whether the token may see more of the provider's disk than a list shows.
func readsDisk(c *rest.Call, snap *state.Snapshot, plugin structs.PluginID, externalID string) bool {
	for v := range snap.VolumesByExternalID(plugin, externalID) {
		if !c.ReadsVolumes(v.Spec.Namespace) {
			return false
		}
	}
	return c.Rights.AllowsSomewhere(rest.ReadVolume...)
}

func listExternalVolumes(c *rest.Call) (any, error) {
	id, noPlugin := c.Params.Required("plugin_id")
	page, badPage := providerPage(c)
	if err := cmp.Or(noPlugin, badPage); err != nil {
		return nil, err
	}
	plugin := structs.PluginID(id)
	disks, next, err := c.Server.Volumes.ListProviderVolumes(c.Context, plugin, page)
	if err != nil {
		return nil, err
	}
	reply, snap := &api.ExternalVolumes{Volumes: []*api.ExternalVolume{}, NextToken: sealPageToken(c, next)}, c.Snapshot()
	for _, disk := range disks {
		if !hidesDisk(c, snap, plugin, disk.ExternalID) {
			if !readsDisk(c, snap, plugin, disk.ExternalID) {
				disk.Context, disk.PublishedNodes, disk.Condition.Message = nil, nil, ""
			}
			reply.Volumes = append(reply.Volumes, &api.ExternalVolume{
				ExternalID: disk.ExternalID, CapacityBytes: disk.Capacity, VolumeContext: disk.Context,
				CloneID: disk.Source.VolumeID, SnapshotID: disk.Source.SnapshotID, PublishedExternalNodeIDs: disk.PublishedNodes,
				IsAbnormal: disk.Condition.Abnormal, Status: disk.Condition.Message,
			})
		}
	}
	c.SetIndex(snap.Index())
	return reply, nil
}
