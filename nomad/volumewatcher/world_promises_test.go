package volumewatcher

import (
	"slices"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// checkPromises holds after every event. "Nothing stuck" is checked once the faults have ended.
func (w *world) checkPromises() {
	snap := w.store.Snapshot()
	w.checkOneWriter(snap)
	w.checkNothingLeaked(snap)
	w.checkNoMystery(snap)
}

func (w *world) checkOneWriter(snap *state.Snapshot) {
	for v := range snap.Volumes(state.Page{}) {
		var holders []*structs.Claim
		for claim := range snap.Claims(v.Key()) {
			if claim.State == structs.ClaimWaiting {
				continue
			}
			// After a restore, a node may own up to a mount that the backup does not allow.
			if other := clash(holders, claim); other != nil && snap.Epoch() == 0 {
				w.fail("%s is held by both %s and %s", v.Key(), claim.Describe(), other.Describe())
			}
			holders = append(holders, claim)
		}
	}
	var inUse []*structs.Claim
	for _, n := range w.nodes {
		for _, a := range n.allocs {
			for _, mount := range a.mounts {
				// A task with no lease may run on after a forced detach, but no longer reaches the disk.
				if !a.running || mount.Access.ReadOnly || w.deviceGone[mount.Key()] {
					continue
				}
				if other := clash(inUse, mount); other != nil {
					w.fail("two writers on %s: %s on %s and %s on %s", mount.Volume, mount.Alloc.Short(), mount.Node, other.Alloc.Short(), other.Node)
				}
				inUse = append(inUse, mount)
			}
		}
	}
}

// clash spells out the access modes anew, so that it does not share a mistake with the admission rule.
func clash(holders []*structs.Claim, c *structs.Claim) *structs.Claim {
	for _, other := range holders {
		mode, writers := c.Access.Capability.AccessMode, !c.Access.ReadOnly && !other.Access.ReadOnly
		shared := mode == structs.MultiNodeMultiWriter || mode == structs.MultiNodeReader || mode == structs.MultiNodeSingleWriter && !writers
		if other.ExternalID == c.ExternalID && (!shared || other.Access.Capability != c.Access.Capability) {
			return other
		}
	}
	return nil
}

func (w *world) checkNothingLeaked(snap *state.Snapshot) {
	if w.outOfBand {
		return
	}
	volumes := slices.Collect(snap.Volumes(state.Page{}))
	for _, d := range w.provider.disks {
		i := slices.IndexFunc(volumes, func(v *structs.Volume) bool {
			return v.ExternalID == d.id || v.Creation != nil && v.Spec.Name == d.name && v.MayExist()
		})
		if i < 0 {
			w.fail("the state knows nothing of %s (%s)", d.id, d.name)
		}
		for node := range d.attached {
			if !slices.ContainsFunc(slices.Collect(snap.Attachments(volumes[i].Key())), func(a *structs.Attachment) bool { return a.ExternalNodeID == node }) {
				w.fail("the state does not know that %s is attached to %s", d.name, node)
			}
		}
	}
	for name := range w.provider.snapshots {
		if snap.VolumeSnapshot(structs.SnapshotKey{Plugin: plugin, Name: name}) == nil {
			w.fail("the state knows nothing of snapshot %s", name)
		}
	}
	for _, v := range volumes {
		for a := range snap.Attachments(v.Key()) {
			if a.State == structs.Attached && a.Published && !w.provider.disks[a.ExternalID].attached[a.ExternalNodeID] {
				w.fail("%s counts as attached to %s, but is not", v.Key(), a.Node)
			}
		}
	}
}

func (w *world) checkNoMystery(snap *state.Snapshot) {
	for _, key := range snap.Unfinished() {
		v := newView(snap, key, w.conditions())
		steps := slices.Collect(v.steps)
		if len(steps) == 0 {
			w.fail("%s is unfinished, but has no step", key)
		}
		for _, s := range steps {
			moving := (s.command != nil || s.instance != nil) && !w.now.Before(s.notBefore)
			if said := v.describe(s); said.Since.IsZero() || !moving && said.WaitsFor == "" && (said.Failure == nil || said.Failure.NextTry.IsZero()) {
				w.fail("%s does not say why step %s waits: %+v", key, s.kind, said)
			}
		}
	}
}

func (w *world) conditions() Conditions {
	return Conditions{Settings: w.settings, Now: w.now, LeaderSince: w.leaders[len(w.leaders)-1].since}
}

// checkChanges judges one entry: claims move one checkpoint at a time, and the node step is skipped only on good ground.
func (w *world) checkChanges(c *state.Changes) {
	w.checkPool(c)
	for _, change := range c.Claims {
		before, after := change.Before, change.After
		switch {
		case before == nil:
		case w.outOfBand && after != nil && before.State == structs.ClaimUnpublishing && after.State == structs.ClaimNodeDetached:
			w.checkNodeStep(after)
		case w.outOfBand:
		case after == nil && before.State != structs.ClaimWaiting && before.State != structs.ClaimControllerDetached:
			w.fail("a claim was freed while %s", before.State)
		case after != nil && after.State != before.State && after.State != before.State+1:
			w.fail("a claim went from %s to %s", before.State, after.State)
		case after != nil && after.State != before.State && after.State == structs.ClaimNodeDetached:
			w.checkNodeStep(after)
		}
	}
}

// checkPool holds a binding to be for good, and only of a volume that was on offer.
func (w *world) checkPool(c *state.Changes) {
	for _, change := range c.Volumes {
		switch before, after := change.Before, change.After; {
		case before == nil || after == nil:
		case after.Offered && !before.Offered:
			w.fail("%s returned to the pool", after.Key())
		case after.BoundAs != before.BoundAs && (!before.Offered || before.BoundAs != "" || after.Offered):
			w.fail("%s was bound as %q, but was not on offer", after.Key(), after.BoundAs)
		}
	}
}

func (w *world) checkNodeStep(claim *structs.Claim) {
	if n := w.agentOf(claim.Node); claim.Forced != "" && claim.Forced != structs.FencePurged && n != nil && w.now.Sub(n.acked) <= downAfter {
		w.fail("the claim of %s was forced while its node was heartbeating", claim.Describe())
	}
	if claim.Forced == structs.FenceTimeout && w.now.Sub(claim.ReleaseWanted) < maxWait {
		w.fail("the claim of %s was forced before its wait was over", claim.Describe())
	}
	for _, n := range w.nodes {
		switch a := n.alloc(claim.Alloc); {
		case !claim.Granted && (n.epoch != w.store.Snapshot().Epoch() || n.id != claim.Node) && w.outOfBand:
			// It was mounted after the backup. The volume waits for the node all the same.
		case claim.Forced == "" && a.mounted(claim.Key()) && !w.forced[claim.Key()]:
			w.fail("the claim of %s is node-detached, but mounted on %s", claim.Describe(), n.name)
		case claim.Forced != "" && claim.Forced != structs.FenceTimeout && a.running && !w.forced[claim.Key()]:
			w.fail("the claim of %s was forced (%s) while its task ran", claim.Describe(), claim.Forced)
		}
	}
	w.forced[claim.Key()] = w.forced[claim.Key()] || claim.Forced != ""
}

// checkDetach runs as a detach from the machine takes effect.
func (w *world) checkDetach(n *node, disk string) {
	snap := w.store.Snapshot()
	timedOut := n.epoch != snap.Epoch() && w.now.Sub(snap.RestoredAt()) >= maxWait
	for _, a := range n.allocs {
		for _, mount := range a.mounts {
			if mount.ExternalID != disk {
				continue
			}
			if !w.forced[mount.Key()] && !timedOut {
				w.fail("%s was detached from %s while mounted there", mount.Volume, n.name)
			}
			w.forced[mount.Key()], w.deviceGone[mount.Key()] = true, !a.leased && !w.provider.detachIsNoFence
		}
	}
}

// checkDelete runs as a delete takes effect.
func (w *world) checkDelete(id string) {
	d, snap := w.provider.disks[id], w.store.Snapshot()
	if d == nil {
		return
	}
	v := snap.VolumeByExternalID(plugin, id)
	// After a restore it may be attached to a machine that the cluster has no record of.
	if len(d.attached) > 0 && snap.Epoch() == 0 || v == nil || v.Deletion == nil || snap.CheckUnused(v.Key()) != nil {
		w.fail("%s was deleted while in use, or unasked", d.name)
	}
	if v.Deletion.Progress.Since.Before(snap.RestoredAt()) && !w.asked[v.Key()] {
		w.fail("%s was deleted on the word of a backup", d.name)
	}
	for _, n := range w.nodes {
		for _, a := range n.allocs {
			if a.running && slices.ContainsFunc(a.mounts, func(c *structs.Claim) bool {
				return c.ExternalID == id && c.Access.ExclusiveWriter() && !w.deviceGone[c.Key()]
			}) {
				w.fail("%s was deleted under a writer on %s", d.name, n.name)
			}
		}
	}
}
