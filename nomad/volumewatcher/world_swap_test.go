package volumewatcher

import (
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

const keepReplaced = 30 * time.Second

const (
	swappedUnderJob  milestone = "a swap that a job's allocation waited for"
	swappedTogether  milestone = "a swap of several volumes"
	claimSetAside    milestone = "a swap that left the old disk with a node that may have it mounted"
	swapAfterCall    milestone = "a swap that waited for a controller call"
	madeByRestore    milestone = "a volume that a restore made"
	filledByCopier   milestone = "a new disk that a copier filled"
	restoreFailed    milestone = "a restore that failed"
	restoreAbandoned milestone = "a restore in a restored backup of the state"
)

var swapMilestones = []milestone{swappedUnderJob, swappedTogether, claimSetAside, swapAfterCall, madeByRestore, filledByCopier, restoreFailed, restoreAbandoned}

// swaps is what the world remembers of replacements.
type swaps struct {
	// replaces is true in a random history that has any.
	replaces bool
	// forRestore holds the names of the disks that replacements have ordered, and filled the IDs of those that have all their data.
	forRestore, filled map[string]bool
	// swappedIn holds the IDs of those that a volume has been given.
	swappedIn map[string]bool
	// setAside holds when each disk was swapped out, by its ID.
	setAside map[string]time.Time
	// together lists, for each swap, how often each of its volumes had been swapped by then.
	together []map[structs.VolumeKey]int
	restores int
}

func newSwaps() swaps {
	return swaps{forRestore: map[string]bool{}, filled: map[string]bool{}, swappedIn: map[string]bool{}, setAside: map[string]time.Time{}}
}

func (w *world) restoreOf(b *structs.Backup, kind structs.ReplacementKind) *state.StartRestore {
	w.restores++
	order := state.RestoreOf(b, kind)
	order.Key.ID, order.Keep, order.Secrets = fmt.Sprintf("%08d", w.restores), keepReplaced, secrets
	return order
}

// restoreOrder restores the volumes in place, from the snapshot or else from the repository.
func (w *world) restoreOrder(snapshot string, names ...string) *state.StartRestore {
	order := w.restoreOf(&structs.Backup{Key: structs.BackupKey{Namespace: structs.DefaultNamespace, ID: "backup"}}, structs.ReplaceRestore)
	for _, name := range names {
		v := &structs.Volume{Spec: createOrder(name).Order.Spec, Plugin: plugin}
		source := state.RestoreSource{Volume: v.ForManifest(structs.FileSystem, structs.MountOptions{})}
		if source.Snapshot = (structs.SnapshotKey{Plugin: plugin, Name: snapshot}); snapshot == "" {
			order.Repository = vault
		}
		order.Sources = append(order.Sources, source)
	}
	return order
}

// randomReplacement starts or cancels one, and often has something go wrong in its course.
func (w *world) randomReplacement() {
	if w.upgrade(); w.store.Snapshot().Format() < state.Format {
		return
	}
	snap := w.store.Snapshot()
	if open := snap.OpenReplacements(); len(open) > 0 && w.chance(0.3) {
		_ = w.commit(&state.CancelReplacement{Key: pick(w, open...).Key})
		return
	}
	snapshot := ""
	if w.chance(0.5) {
		snapshot = "kept"
		_ = w.commit(&state.CreateSnapshot{Volume: volumeKey("v1"), Name: snapshot})
		w.pass(time.Second)
	} else {
		_ = w.commit(repositoryOrder(vault))
	}
	order := w.restoreOrder(snapshot, pick(w, []string{"v1"}, []string{"v1", "v2"}, []string{"v1", "v2"}, []string{"j1[0]"})...)
	if good := w.backupsIn(structs.BackupGood); len(good) > 0 && w.chance(0.7) {
		order = w.restoreOf(pick(w, good...), structs.ReplaceRestore)
	}
	switch {
	case w.chance(0.1):
		order.Kind = structs.ReplaceVerify
	case w.chance(0.2):
		order.Class = "fast"
	}
	if w.commit(order) != nil {
		return
	}
	w.pass(w.within(pick(w, 100*time.Millisecond, time.Second, 4*time.Second)))
	switch w.rng.IntN(8) {
	case 0, 1:
		w.randomFault()
	case 2:
		w.backups = append(w.backups, w.persist(w.store))
	case 3:
		_ = w.commit(&state.CancelReplacement{Key: order.Key})
	case 4:
		_ = w.commit(w.runOrder(w.randomJob("j1")))
	}
}

// followsItsDisk reports whether the entry has written the claim, as it was, under the volume that its disk has become.
func followsItsDisk(c *state.Changes, claim *structs.Claim) bool {
	return slices.ContainsFunc(c.Claims, func(change state.Change[structs.Claim]) bool {
		moved := change.After
		return change.Before == nil && moved.MountedAs != "" && moved.MountKey() == claim.MountKey() && moved.State == claim.State && moved.ExternalID == claim.ExternalID
	})
}

// checkSwap judges one entry's part in replacements.
func (w *world) checkSwap(c *state.Changes) {
	snap := w.store.Snapshot()
	for _, change := range c.Volumes {
		if v := change.After; v.Swapped().Role == structs.RoleFresh {
			w.forRestore[v.DiskName()] = true
		}
	}
	for _, change := range c.Claims {
		before, after := change.Before, change.After
		admitted := after != nil && after.State == structs.ClaimTaken && (before == nil || before.State == structs.ClaimWaiting)
		if admitted && snap.Volume(after.Volume).Swapped().Closed {
			w.fail("%s was admitted to %s between the stop and the swap", after.Describe(), after.Volume)
		}
	}
	for _, change := range c.Replacements {
		switch r := change.After; {
		case r == nil:
		case r.Move != nil && r.Phase == structs.ReplaceDone:
			w.checkMoved(snap, r)
			w.checkSwapped(snap, r, c.At)
		case r.Move != nil && r.Ended() && !r.Move.StoppedAt.IsZero():
			w.reach(failedAfterStop)
		case r.Move != nil:
		case r.Phase == structs.ReplaceSwapping:
			w.reach(swapAfterCall)
		case r.Phase == structs.ReplaceFailed:
			w.reach(restoreFailed)
		case r.Phase == structs.ReplaceDone && r.Kind != structs.ReplaceVerify:
			w.checkSwapped(snap, r, c.At)
		}
	}
}

func (w *world) checkSwapped(snap *state.Snapshot, r *structs.Replacement, at time.Time) {
	counts := map[structs.VolumeKey]int{}
	for i, part := range r.Parts {
		v := snap.Volume(r.Volume(part.Target))
		if d := w.provider.disks[v.ExternalID]; d == nil || d.name != r.DiskName("cluster", i) || !w.filled[d.id] {
			w.fail("%s was swapped for %+v, which is not its full new disk", v.Key(), d)
		}
		for _, n := range w.nodes {
			if slices.ContainsFunc(n.kernel.mounts, func(m *mount) bool { return m.disk == v.ExternalID && m.kind != foreignMount && !w.wasForced(m) }) {
				w.fail("%s was swapped in while it was still mounted on %s", v.ExternalID, n.name)
			}
		}
		if slices.ContainsFunc(w.provider.working, func(op *operation) bool { return op.volume == v.Key() }) {
			w.fail("%s was swapped while a controller was at work on it", v.Key())
		}
		w.swappedIn[v.ExternalID] = true
		delete(w.data, v.SourceKey())
		if counts[v.Key()] = v.Swapped().Count; len(snap.Holders(v.Key())) > 0 {
			w.reach(swappedUnderJob)
		}
		if part.Aside == "" {
			w.reach(madeByRestore)
			continue
		}
		aside := snap.Volume(r.Volume(part.Aside))
		w.setAside[aside.ExternalID] = at
		delete(w.asked, aside.Key())
		for claim := range snap.Claims(aside.Key()) {
			if !claim.MayBeMounted() {
				continue
			}
			w.reach(claimSetAside)
			if n := w.agentOf(claim.Node); n != nil && snap.Node(n.id) != nil && snap.Node(n.id).Status == structs.NodeReady && n.alloc(claim.Alloc) != nil && n.alloc(claim.Alloc).running {
				w.fail("%s was swapped under the task %s on %s, which is up", v.Key(), claim.Alloc.Short(), n.name)
			}
		}
	}
	if w.together = append(w.together, counts); len(counts) > 1 {
		w.reach(swappedTogether)
	}
}

// hasTarget reports whether the claim's disk is mounted for it. After a restore of the state, the same claim may have had another.
func (k *kernel) hasTarget(claim *structs.Claim) bool {
	m := k.targetOf(claim.MountKey())
	return m != nil && (m.disk == claim.ExternalID || !k.n.w.forRestore[k.n.w.provider.nameOf(m.disk)])
}

func (p *provider) nameOf(id string) string {
	if d := p.disks[id]; d != nil {
		return d.name
	}
	return ""
}

// isLeftBehind reports whether the mount is for a claim from before a swap, as on a node that has not heard of that.
func (w *world) isLeftBehind(m *mount) bool {
	claim := w.store.Snapshot().Claim(m.claims[0].Key())
	return !w.setAside[m.disk].IsZero() && (claim == nil || claim.ExternalID != m.disk)
}

// fill runs as a copier has written all of a backup to its mounts.
func (w *world) fill(a *nodeAlloc) {
	for _, m := range a.mounts {
		if w.swappedIn[m.disk] {
			w.fail("copier %s has written to %s, which is a volume's disk by now", a.id.Short(), m.disk)
		}
		w.filled[m.disk] = true
	}
	w.reach(filledByCopier)
}

// checkRestoredData runs as a job's task starts.
func (w *world) checkRestoredData(a *nodeAlloc) {
	if a.copies {
		return
	}
	snap := w.store.Snapshot()
	for _, m := range a.mounts {
		claim, d := m.claims[0], w.provider.disks[m.disk]
		switch v := snap.Volume(claim.Volume); {
		case d == nil:
		case w.forRestore[d.name] && !w.filled[d.id]:
			w.fail("task %s starts on %s, which is half filled", a.id.Short(), d.id)
		case m.disk != claim.ExternalID:
			w.fail("task %s was given %s, and starts on %s", a.id.Short(), claim.ExternalID, m.disk)
		case snap.Epoch() == 0 && !w.setAside[d.id].IsZero() && v != nil && v.ExternalID == d.id && v.Swapped().From == "":
			w.fail("task %s starts on %s, which was swapped out", a.id.Short(), d.id)
		}
	}
	for _, counts := range w.together {
		var after []bool
		for _, m := range a.mounts {
			if v := snap.Volume(m.claims[0].Volume); counts[m.claims[0].Volume] > 0 && v != nil && v.Swapped().Count >= counts[v.Key()] {
				after = append(after, m.claims[0].Swaps >= counts[v.Key()])
			}
		}
		if snap.Epoch() == 0 && len(slices.Compact(after)) > 1 {
			w.fail("task %s starts on one disk from before a swap, and one from after it", a.id.Short())
		}
	}
}

// checkKept runs as a volume's disk is deleted.
func (w *world) checkKept(v *structs.Volume) {
	at, snap := w.setAside[v.ExternalID], w.store.Snapshot()
	switch {
	case w.asked[v.Key()]:
	case !at.IsZero() && v.Swapped().From != "" && w.now.Sub(at) < keepReplaced && snap.Epoch() == 0:
		w.fail("%s was deleted %v after it was swapped out", v.Key(), w.now.Sub(at))
	case v.Swapped().From != "" && w.swappedInBackup(v):
		w.fail("%s was deleted by a retention from before the state was restored", v.Key())
	}
}

// swappedInBackup reports whether the disk was set aside before the state was last restored.
func (w *world) swappedInBackup(v *structs.Volume) bool {
	events := w.store.Snapshot().History(v.Key()).Events.All()
	return events[0].Kind == structs.EventSwapped && events[0].At.Before(w.store.Snapshot().RestoredAt())
}

// unswapped returns what is left of a replacement that ought to end by itself, or "".
func (w *world) unswapped(snap *state.Snapshot) string {
	for _, r := range snap.OpenReplacements() {
		return fmt.Sprintf("%s is %s: %+v", r.Describe(), r.Phase, snap.NextStep(r, w.now))
	}
	if v := snap.NextToExpire(); v != nil {
		return v.Spec.ID + " is still kept"
	}
	for v := range snap.Volumes(state.Page{}) {
		if swap := v.Swapped(); swap.Closed || swap.Replacement != "" || swap.Role == structs.RoleFresh && v.Hold == nil {
			return fmt.Sprintf("%s is left as %+v", v.Spec.ID, swap)
		}
		for waiter := range snap.Waiters(v.Key()) {
			if waiter.Misplaced {
				return waiter.Describe() + " cannot reach its volume"
			}
		}
	}
	return ""
}
