package volumeapi

import (
	"cmp"
	"math"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
)

// providerPage reads the paging of a list that a plugin makes.
func providerPage(c *rest.Call) (structs.ListRequest, error) {
	size, badSize := c.Params.Number("per_page")
	token, badToken := openPageToken(c, c.Params.Get("next_token"))
	return structs.ListRequest{PerPage: int32(min(size, math.MaxInt32)), Token: token}, cmp.Or(badSize, badToken)
}

// mayList reports whether the token may see a disk or snapshot with these owners. Those with none are for whoever may adopt them.
func mayList(c *rest.Call, owners []*structs.Provenance) bool {
	if len(owners) == 0 {
		return c.Rights.AllowsSomewhere(acl.AdoptVolume)
	}
	return c.Rights.IsManagement() || !slices.ContainsFunc(owners, func(p *structs.Provenance) bool { return p.Namespace == "" || !c.May(p.Namespace) })
}

// readsDisk reports whether the token may see more of the provider's disk than a list shows.
func readsDisk(c *rest.Call, owners []*structs.Provenance) bool {
	for _, owner := range owners {
		if !c.ReadsVolumes(owner.Namespace) {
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
		if owners := snap.Provenances(plugin, structs.ObjectDisk, disk.ExternalID); mayList(c, owners) {
			if !readsDisk(c, owners) {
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
