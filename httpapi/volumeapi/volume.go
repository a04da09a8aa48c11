package volumeapi

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// Query is what a list of volumes is narrowed by.
type Query struct {
	Plugin    structs.PluginID
	node      structs.NodeID
	stuck     bool
	unusedFor time.Duration
	// unused is true if unusedFor was given, as zero may be.
	unused bool
}

func listVolumeStubs(c *rest.Call, snap *state.Snapshot) (any, error) {
	kind, badType := c.Params.Choice("type", "csi", "host")
	stuck, badStuck := c.Params.Flag("stuck")
	unusedFor, badAge := c.Params.Duration("unused_for")
	if err := cmp.Or(badType, badStuck, badAge); err != nil {
		return nil, err
	}
	if kind == "host" {
		// These would be Nomad's dynamic host volumes. Its CLI asks for them first.
		return rest.NoRows(c, snap)
	}
	query := Query{
		Plugin: structs.PluginID(c.Params.Get("plugin_id")), node: structs.NodeID(c.Params.Get("node_id")),
		stuck: stuck, unusedFor: unusedFor, unused: c.Params.Get("unused_for") != "",
	}
	views, now := present.NewVolumes(c.Server, snap), time.Now()
	return rest.Listing[structs.Volume, api.VolumeStub]{
		Rows:      func(page state.Page) iter.Seq[*structs.Volume] { return query.Candidates(snap, page) },
		ID:        func(v *structs.Volume) string { return v.Spec.ID },
		Namespace: func(v *structs.Volume) string { return v.Spec.Namespace }, ByNamespace: true,
		View: func(v *structs.Volume) *api.VolumeStub {
			if !query.admits(snap, v, now) {
				return nil
			}
			if stub := views.Stub(c, v); stub.Stuck || !stuck {
				return stub
			}
			return nil
		},
	}.Page(c)
}

// Candidates come from the narrowest index that the query allows.
func (q Query) Candidates(snap *state.Snapshot, page state.Page) iter.Seq[*structs.Volume] {
	switch {
	case q.node != "":
		keys := map[structs.VolumeKey]bool{}
		for claim := range snap.NodeClaims(q.node) {
			keys[claim.Volume] = true
		}
		for attachment := range snap.NodeAttachments(q.node) {
			keys[attachment.Volume] = true
		}
		return VolumesAt(snap, slices.Collect(maps.Keys(keys)))
	case q.stuck:
		return VolumesAt(snap, snap.Unfinished())
	case q.Plugin != "":
		return snap.PluginVolumes(q.Plugin, page)
	}
	return snap.Volumes(page)
}

func VolumesAt(snap *state.Snapshot, keys []structs.VolumeKey) iter.Seq[*structs.Volume] {
	slices.SortFunc(keys, structs.VolumeKey.Compare)
	return rest.Where(slices.Values(present.Each(keys, snap.Volume)), func(v *structs.Volume) bool { return v != nil })
}

func (q Query) admits(snap *state.Snapshot, v *structs.Volume, now time.Time) bool {
	if q.unused {
		if since := snap.History(v.Key()).UnusedSince; since.IsZero() || now.Sub(since) < q.unusedFor {
			return false
		}
	}
	return q.Plugin == "" || v.Plugin == q.Plugin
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
		Summary: why.Summary, Stuck: why.Stuck, Now: time.Now(),
		Steps: present.Steps(v.Key(), why.Steps), Claims: present.Each(why.Claims, present.Claim), Attachments: present.Each(why.Attachments, present.Attachment),
		History: present.Each(present.ValueOf(why.History).Events.All(), present.VolumeEvent),
	}, nil
}
