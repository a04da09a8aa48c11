package volumeapi

import (
	"cmp"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/nodes"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func listVolumeStubs(c *rest.Call, snap *state.Snapshot) (any, error) {
	kind, badType := c.Params.Choice("type", "csi", "host")
	stuck, badStuck := c.Params.Flag("stuck")
	unusedFor, badAge := c.Params.Duration("unused_for")
	if err := cmp.Or(badType, badStuck, badAge); err != nil {
		return nil, err
	}
	if kind == "host" {
		return listHostVolumes(c, snap)
	}
	c.Needs = rest.Listed(rest.ListVolumes...)
	query := state.VolumeQuery{Plugin: structs.PluginID(c.Params.Get("plugin_id")), Node: structs.NodeID(c.Params.Get("node_id"))}
	// Whether a step is stuck depends on the leader's clock and settings, so no index can say. A node's few volumes are all looked at.
	query.Unfinished = stuck && query.Node == ""
	if c.Params.Get("unused_for") != "" {
		query.UnusedSince = time.Now().Add(-unusedFor)
	}
	views := present.NewVolumes(c.Server, snap)
	return present.VolumeListing(snap, query, func(v *structs.Volume) *api.VolumeStub {
		if stub := views.Stub(c, v); stub.Stuck || !stuck && !v.IsHostVolume() {
			return stub
		}
		return nil
	}).Page(c)
}

func volumeKey(c *rest.Call) structs.VolumeKey {
	return structs.VolumeKey{Namespace: c.Namespace(), ID: c.ID()}
}

func getVolume(c *rest.Call, snap *state.Snapshot) (any, error) {
	v, err := snap.NeedVolume(volumeKey(c))
	if err != nil {
		return nil, err
	}
	return present.NewVolumes(c.Server, snap).Full(v, c.ReadsJobs(v.Spec.Namespace)), nil
}

func explainVolume(c *rest.Call, snap *state.Snapshot) (any, error) {
	v, err := snap.NeedVolume(volumeKey(c))
	if err != nil {
		return nil, err
	}
	why := present.Explain(c.Server, snap, v.Key())
	return &api.Explanation{
		ID: v.Spec.ID, Namespace: v.Spec.Namespace, PluginID: string(v.Plugin), Phase: string(v.Phase()),
		Summary: why.Summary, Stuck: why.Stuck, State: present.VolumeState(snap, v, why.Steps), Now: time.Now(),
		Usage: present.Each(c.Server.Nodes.UsageHistory(v.Key()), func(s nodes.UsageSample) api.UsageSample { return api.UsageSample(s) }),
		Steps: present.Steps(v.Key(), why.Steps), Claims: present.Each(why.Claims, present.Claim), Attachments: present.Each(why.Attachments, present.Attachment),
		History:   present.Each(present.ValueOf(why.History).Events.All(), present.VolumeEvent),
		Forecasts: convert.APIForecasts(c.Server.Volumes.Forecaster(snap, c.Server.Nodes.Timeout()).Volume(v.Key())),
	}, nil
}
