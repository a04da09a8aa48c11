package volumewatcher

import (
	"context"
	"slices"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

const listPageSize = 500

// checksDrift reports whether the plugin, which may be nil, lists something to compare with.
func (w *Watcher) checksDrift(p *structs.Plugin) bool {
	return p != nil && p.Controller != nil && p.Controller.ListVolumes &&
		(p.Controller.ListPublishedNodes || p.Controller.Condition) && w.settings.For(p.ID).DriftInterval > 0
}

// startDriftCheck starts the plugin's periodic comparison, if it can have one. The caller holds w.mu.
func (w *Watcher) startDriftCheck(p *structs.Plugin) {
	t := w.term
	if !w.checksDrift(p) || t.driftCheckers[p.ID] {
		return
	}
	t.driftCheckers[p.ID] = true
	w.spawn(&t.running, func() {
		for listed := 0; w.awaitDriftCheck(t, p.ID, listed); {
			var err error
			if listed, err = w.compareAll(t.ctx, p.ID); err != nil && t.ctx.Err() == nil {
				w.logger.Warn("could not compare volumes with the provider", "plugin", p.ID, "error", err)
			}
		}
	})
}

// driftPause is the wait after a comparison of so many disks. It bounds what comparisons cost an idle leader.
func driftPause(s structs.PluginSettings, listed int) time.Duration {
	if s.DriftMaxDisks <= 0 || listed <= s.DriftMaxDisks {
		return s.DriftInterval
	}
	return s.DriftInterval / time.Duration(s.DriftMaxDisks) * time.Duration(listed)
}

// awaitDriftCheck waits out the pause. It returns false once the plugin or the term is gone.
func (w *Watcher) awaitDriftCheck(t *term, plugin structs.PluginID, listed int) bool {
	w.sleep(t.ctx, w.cluster.Now().Add(driftPause(w.settings.For(plugin), listed)), nil)
	w.mu.Lock()
	defer w.mu.Unlock()
	if t.ctx.Err() != nil || !w.checksDrift(w.cluster.Snapshot().Plugin(plugin)) {
		delete(t.driftCheckers, plugin)
		return false
	}
	return true
}

func (w *Watcher) compareAll(ctx context.Context, plugin structs.PluginID) (listed int, err error) {
	page := structs.ListRequest{PerPage: listPageSize}
	remembered, present := slices.Collect(w.cluster.Snapshot().RememberedDisks(plugin)), map[string]bool{}
	for seen := map[string]bool{}; !seen[page.Token]; {
		seen[page.Token] = true
		before := w.cluster.Snapshot()
		list, err := w.Ask(ctx, structs.ControllerCall{Plugin: plugin, ListVolumes: &page})
		if err != nil {
			return listed, err
		}
		listed += len(list.Volumes)
		after := w.cluster.Snapshot()
		for _, disk := range list.Volumes {
			if len(remembered) > 0 {
				present[disk.ExternalID] = true
			}
			if found := compare(before, after, plugin, disk); found != nil {
				if _, err := w.cluster.Commit(ctx, found); err != nil {
					return listed, err
				}
			}
		}
		page.Token = list.NextToken
	}
	news := &state.ObserveRemembered{Plugin: plugin}
	for _, disk := range remembered {
		news.Note(disk, present[disk.ExternalID], w.cluster.Now())
	}
	if page.Token == "" && len(news.Listed)+len(news.Missing) > 0 {
		_, err = w.cluster.Commit(ctx, news)
	}
	return listed, err
}

// compare returns what is news about a disk that was listed between the two
// snapshots, or nil. A disk that is not listed proves nothing: pages may miss some.
func compare(before, after *state.Snapshot, plugin structs.PluginID, disk structs.ProviderVolume) *state.Observe {
	v, p := after.VolumeByExternalID(plugin, disk.ExternalID), after.Plugin(plugin)
	if v == nil || p.Controller == nil || before.History(v.Key()) != after.History(v.Key()) {
		return nil // not ours, or it was moving while the provider answered
	}
	found := &state.Observe{Volume: v.Key(), Observation: structs.Observation{Condition: disk.Condition}, Before: before.Index()}
	if p.Controller.ListPublishedNodes {
		unknown := slices.Sorted(slices.Values(disk.PublishedNodes))
		for a := range after.Attachments(v.Key()) {
			unknown = slices.DeleteFunc(unknown, func(node string) bool { return node == a.ExternalNodeID })
			if a.State == structs.Attached && a.Published && !slices.Contains(disk.PublishedNodes, a.ExternalNodeID) {
				found.Missing = append(found.Missing, a.Node)
			}
		}
		found.Observation.UnknownNodes = unknown
	}
	if len(found.Missing) == 0 && found.Observation.Equal(v.Observed) {
		return nil
	}
	return found
}
