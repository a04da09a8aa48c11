package httpapi

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// volumeQuery is what a list of volumes is narrowed by.
type volumeQuery struct {
	plugin    structs.PluginID
	node      structs.NodeID
	stuck     bool
	unusedFor time.Duration
	// unused is true if unusedFor was given, as zero may be.
	unused bool
}

func listVolumeStubs(c *call, snap *state.Snapshot) (any, error) {
	kind, badType := c.choice("type", "csi", "host")
	stuck, badStuck := c.flag("stuck")
	unusedFor, badAge := c.duration("unused_for")
	if err := cmp.Or(badType, badStuck, badAge); err != nil {
		return nil, err
	}
	if kind == "host" {
		// These would be Nomad's dynamic host volumes. Its CLI asks for them first.
		return noRows(c, snap)
	}
	query := volumeQuery{
		plugin: structs.PluginID(c.params.Get("plugin_id")), node: structs.NodeID(c.params.Get("node_id")),
		stuck: stuck, unusedFor: unusedFor, unused: c.params.Get("unused_for") != "",
	}
	views, now := c.volumeViews(snap), time.Now()
	return listing[structs.Volume, api.VolumeStub]{
		rows:      func(page state.Page) iter.Seq[*structs.Volume] { return query.candidates(snap, page) },
		id:        func(v *structs.Volume) string { return v.Spec.ID },
		namespace: func(v *structs.Volume) string { return v.Spec.Namespace }, byNamespace: true,
		view: func(v *structs.Volume) *api.VolumeStub {
			if !query.admits(snap, v, now) {
				return nil
			}
			if stub := views.stub(v); stub.Stuck || !stuck {
				return stub
			}
			return nil
		},
	}.page(c)
}

// candidates come from the narrowest index that the query allows.
func (q volumeQuery) candidates(snap *state.Snapshot, page state.Page) iter.Seq[*structs.Volume] {
	switch {
	case q.node != "":
		keys := map[structs.VolumeKey]bool{}
		for claim := range snap.NodeClaims(q.node) {
			keys[claim.Volume] = true
		}
		for attachment := range snap.NodeAttachments(q.node) {
			keys[attachment.Volume] = true
		}
		return volumesAt(snap, slices.Collect(maps.Keys(keys)))
	case q.stuck:
		return volumesAt(snap, snap.Unfinished())
	case q.plugin != "":
		return snap.PluginVolumes(q.plugin, page)
	}
	return snap.Volumes(page)
}

func volumesAt(snap *state.Snapshot, keys []structs.VolumeKey) iter.Seq[*structs.Volume] {
	slices.SortFunc(keys, func(a, b structs.VolumeKey) int {
		return position{a.Namespace, a.ID}.compare(position{b.Namespace, b.ID})
	})
	return where(slices.Values(each(keys, snap.Volume)), func(v *structs.Volume) bool { return v != nil })
}

func (q volumeQuery) admits(snap *state.Snapshot, v *structs.Volume, now time.Time) bool {
	if q.unused {
		if since := snap.History(v.Key()).UnusedSince; since.IsZero() || now.Sub(since) < q.unusedFor {
			return false
		}
	}
	return q.plugin == "" || v.Plugin == q.plugin
}

func (c *call) volumeKey() structs.VolumeKey {
	return structs.VolumeKey{Namespace: c.namespace(), ID: c.id()}
}

func getVolume(c *call, snap *state.Snapshot) (any, error) {
	v, err := snap.NeedVolume(c.volumeKey())
	if err != nil {
		return nil, err
	}
	return c.volumeViews(snap).full(v, c.readsJobs(v.Spec.Namespace)), nil
}

func explainVolume(c *call, snap *state.Snapshot) (any, error) {
	v, err := snap.NeedVolume(c.volumeKey())
	if err != nil {
		return nil, err
	}
	why := c.explain(snap, v.Key())
	return &api.Explanation{
		ID: v.Spec.ID, Namespace: v.Spec.Namespace, PluginID: string(v.Plugin), Phase: string(v.Phase()),
		Summary: why.Summary, Stuck: why.Stuck, Now: time.Now(),
		Steps: stepViews(v.Key(), why.Steps), Claims: each(why.Claims, claimView), Attachments: each(why.Attachments, attachmentView),
		History: each(valueOf(why.History).Events.All(), volumeEventView),
	}, nil
}
