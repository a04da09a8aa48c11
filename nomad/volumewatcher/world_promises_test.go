package volumewatcher

import (
	"maps"
	"regexp"
	"slices"

	"github.com/pannier-io/pannier/client/mounts/policy"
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
			for _, m := range a.mounts {
				if claim := m.claims[0]; w.writes(a, m) {
					if other := clash(inUse, claim); other != nil {
						w.fail("two writers on %s: %s on %s and %s on %s", claim.Volume, claim.Alloc.Short(), claim.Node, other.Alloc.Short(), other.Node)
					}
					inUse = append(inUse, claim)
				}
			}
		}
	}
}

// writes reports whether a running task reaches the disk by the mount. One whose lease was not counted on may run on after a detach that is a fence.
func (w *world) writes(a *nodeAlloc, m *mount) bool {
	return !m.claims[0].Access.ReadOnly && (!m.deviceGone || a.leased && !w.detached[m.claims[0].MountKey()] || w.provider.detachIsNoFence)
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
	for disk := range snap.RememberedDisks(plugin) {
		if w.provider.disks[disk.ExternalID] == nil && !slices.Contains(w.deletionsCut, disk.ExternalID) {
			w.fail("%s was deleted, and is still remembered", disk.ExternalID)
		}
	}
	volumes := slices.Collect(snap.Volumes(state.Page{}))
	for _, d := range w.provider.disks {
		if d.givenUp {
			continue
		}
		i := slices.IndexFunc(volumes, func(v *structs.Volume) bool {
			return v.ExternalID == d.id || v.Creation != nil && v.DiskName() == d.name && v.MayExist()
		})
		if i < 0 {
			w.fail("the state knows nothing of %s (%s)", d.id, d.name)
		}
		for node := range d.attached {
			if node != unknownMachine && w.attachmentTo(volumes[i].Key(), node) == nil {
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
			if d := w.provider.disks[a.ExternalID]; a.State == structs.Attached && a.Published && !d.attached[a.ExternalNodeID] && !d.drifted[a.ExternalNodeID] {
				w.fail("%s counts as attached to %s, but is not", v.Key(), a.Node)
			}
		}
	}
}

// attachmentTo returns the volume's oldest attachment to the machine, or nil.
func (w *world) attachmentTo(key structs.VolumeKey, machine string) (oldest *structs.Attachment) {
	for a := range w.store.Snapshot().Attachments(key) {
		if a.ExternalNodeID == machine && (oldest == nil || a.CreateIndex < oldest.CreateIndex) {
			oldest = a
		}
	}
	return oldest
}

var placeholder = regexp.MustCompile(` [A-Z=]{2,}( |$)`)

func (w *world) checkNoMystery(snap *state.Snapshot) {
	for _, key := range snap.Unfinished() {
		v := newView(snap, key, w.conditions())
		steps := slices.Collect(v.steps)
		if len(steps) == 0 {
			w.fail("%s is unfinished, but has no step", key)
		}
		for _, s := range steps {
			moving := (s.command != nil || s.instance != nil) && !w.now.Before(s.notBefore)
			said := v.describe(s)
			if slices.ContainsFunc(said.Remedies, func(r structs.Remedy) bool { return placeholder.MatchString(r.Command) }) {
				w.fail("%s has a remedy that does not run as it stands: %+v", key, said.Remedies)
			}
			if said.Since.IsZero() || !moving && said.WaitsFor == "" && (said.Failure == nil || said.Failure.NextTry.IsZero()) {
				w.fail("%s does not say why step %s waits: %+v", key, s.kind, said)
			}
		}
	}
}

func (w *world) conditions() Conditions {
	return Conditions{Settings: w.settings, Now: w.now, LeaderSince: w.leaders[len(w.leaders)-1].since}
}

// checkChanges judges one entry: claims move one checkpoint at a time, and the node step is skipped only on good ground.
func (w *world) checkChanges(cmd state.Command, c *state.Changes) {
	w.checkPool(c)
	w.checkWaits(cmd, c)
	w.checkGrowth(cmd, c)
	switch cmd.(type) {
	case *state.DeregisterVolume, *state.DetachVolume:
		for _, change := range c.Claims {
			if change.After == nil {
				w.checkAbandoned(change.Before)
			}
		}
		return
	}
	for _, change := range c.Claims {
		before, after := change.Before, change.After
		switch {
		case before == nil, after == nil && followsItsDisk(c, before):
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
	if n := w.agentOf(claim.Node); claim.Forced != "" && claim.Forced != structs.FencePurged && n != nil && w.now.Sub(n.heard) <= downAfter {
		w.fail("the claim of %s was forced while its node was heartbeating", claim.Describe())
	}
	if claim.Forced == structs.FenceTimeout && w.now.Sub(claim.ReleaseWanted) < maxWait {
		w.fail("the claim of %s was forced before its wait was over", claim.Describe())
	}
	byDetach := claim.Forced == structs.FenceTimeout || claim.Forced == structs.FenceFoundDead
	if claim.Forced == structs.FenceFoundDead && w.provider.detachIsNoFence {
		w.fail("the claim of %s was forced on its witnesses' word, and no detach cuts it off", claim.Describe())
	}
	w.detached[claim.MountKey()] = byDetach && w.witnesses
	for _, n := range w.nodes {
		switch a := n.alloc(claim.Alloc); {
		case !claim.Granted && (n.epoch != w.store.Snapshot().Epoch() || n.id != claim.Node) && w.outOfBand:
			// It was mounted after the backup. The volume waits for the node all the same.
		case claim.Forced == "" && n.kernel.hasTarget(claim) && !w.forced[claim.MountKey()]:
			w.fail("the claim of %s is node-detached, but mounted on %s", claim.Describe(), n.name)
		case claim.Forced != "" && !byDetach && a != nil && a.running && !w.forced[claim.MountKey()]:
			w.fail("the claim of %s was forced (%s) while its task ran", claim.Describe(), claim.Forced)
		}
	}
	w.forced[claim.MountKey()] = w.forced[claim.MountKey()] || claim.Forced != ""
}

// checkDetach runs as a detach from the machine takes effect.
func (w *world) checkDetach(n *node, disk string) {
	snap := w.store.Snapshot()
	timedOut := n.epoch != snap.Epoch() && w.now.Sub(snap.RestoredAt()) >= maxWait
	for _, m := range n.kernel.mounts {
		if m.disk != disk {
			continue
		}
		// Only a record leads the node to a mount at another path.
		if !w.wasForced(m) && !timedOut && (m.kind != foreignMount || !n.forgot) {
			w.fail("%s was detached from %s while mounted at %s", disk, n.name, m.path)
		}
		for _, claim := range m.claims {
			w.forced[claim.Key()] = true
		}
		m.deviceGone = true
	}
}

func (w *world) wasForced(m *mount) bool {
	return slices.ContainsFunc(m.claims, func(c *structs.Claim) bool { return w.forced[c.Key()] })
}

// checkSecondAttach runs as an attach for one node finds the disk on another machine. Only ignorance excuses that.
func (w *world) checkSecondAttach(call *structs.ControllerCall, other string) {
	known := w.attachmentTo(call.Volume, other)
	if known != nil && known.CreateIndex < call.Intent.Index || !w.outOfBand && other != unknownMachine {
		w.fail("%s was to be attached to %s while still attached to %s", call.Volume, call.Attach.ExternalNodeID, other)
	}
}

// checkAbandoned runs as an operator removes a claim by force.
func (w *world) checkAbandoned(claim *structs.Claim) {
	for _, n := range w.nodes {
		if a := n.alloc(claim.Alloc); a != nil && a.running && claim.MayBeMounted() && !w.forced[claim.MountKey()] {
			w.fail("the claim of %s was abandoned while its task ran", claim.Describe())
		}
	}
	w.forced[claim.MountKey()] = true
}

// checkMountCall runs as an agent asks its plugin to stage or publish. It returns the claim.
func (w *world) checkMountCall(a *agent, key structs.ClaimKey) *structs.Claim {
	if a.granted[key] == nil {
		w.fail("%s is being mounted on %s for %s, whose claim was never ready", key.Volume, a.n.name, key.Alloc.Short())
	}
	if a.n.file.synced.Records[policy.RowKey(key)] == nil {
		w.fail("%s is being mounted on %s for %s with no record on disk", key.Volume, a.n.name, key.Alloc.Short())
	}
	return a.granted[key]
}

// checkStart runs as a task starts on what is at the path, which it returns.
func (w *world) checkStart(n *node, a *nodeAlloc, path string) *mount {
	m := n.kernel.at(path)
	switch {
	case m == nil:
		w.fail("task %s starts on the bare folder %s", a.id.Short(), path)
	case !m.claims[0].Access.ReadOnly && !m.deviceGone && w.provider.disks[m.disk] != nil && w.provider.disks[m.disk].readOnly[n.name]:
		w.fail("task %s is to write to %s, which is attached read-only to %s", a.id.Short(), m.disk, n.name)
	case m.deviceGone && !w.wasForced(m):
		w.fail("task %s starts on a mount of %s from before the disk was taken from %s", a.id.Short(), m.disk, n.name)
	}
	w.checkNotDead(n, a, m)
	return m
}

// checkUnmount runs as a mount goes.
func (w *world) checkUnmount(n *node, m *mount) {
	for _, a := range n.allocs {
		if slices.Contains(a.mounts, m) || a.running && slices.Contains(slices.Collect(maps.Values(a.borrowed)), m) {
			w.fail("%s was unmounted on %s under the task %s", m.disk, n.name, a.id.Short())
		}
	}
	for _, other := range n.kernel.mounts {
		if other.staging == m.path {
			w.fail("%s was unstaged on %s while published at %s", m.disk, n.name, other.path)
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
	onNode := slices.ContainsFunc(w.nodes, func(n *node) bool { return d.attached[n.name] })
	// After a restore it may be attached to a machine that the cluster has no record of.
	if onNode && snap.Epoch() == 0 || v == nil || v.Deletion == nil || snap.CheckUnused(v.Key()) != nil {
		w.fail("%s was deleted while in use, or unasked", d.name)
	}
	w.checkKept(v)
	if v.Deletion.Progress.Since.Before(snap.RestoredAt()) && !w.asked[v.Key()] {
		w.fail("%s was deleted on the word of a backup", d.name)
	}
	for _, n := range w.nodes {
		for _, a := range n.allocs {
			if slices.ContainsFunc(a.mounts, func(m *mount) bool { return m.disk == id && m.claims[0].Access.ExclusiveWriter() && w.writes(a, m) }) {
				w.fail("%s was deleted under a writer on %s", d.name, n.name)
			}
		}
	}
}
