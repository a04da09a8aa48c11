package state

import (
	"cmp"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Destination returns the volume whose disk a new claim on v would get, or nil if that is not known yet.
func (s *Snapshot) Destination(v *structs.Volume) *structs.Volume {
	swap := v.Swapped()
	if !swap.Closed {
		return v
	}
	return s.Volume(structs.VolumeKey{Namespace: v.Spec.Namespace, ID: swap.Next})
}

// closeTargets admits nobody to the volumes any more, and has their users replaced. Each replacement
// waits in line, so no other job gets the volume in between, and no attempt of its policy is used.
func (tx *txn) closeTargets(r *structs.Replacement) (hadUsers bool) {
	for _, part := range r.Parts {
		target := r.Volume(part.Target)
		tx.putVolume(tx.Volume(target).WithSwap(func(s *structs.Swap) { s.Closed, s.Next = true, part.Fresh }))
		for _, claim := range slices.Collect(tx.Claims(target)) {
			switch copier := tx.CopierOf(claim.Alloc); {
			case claim.State != structs.ClaimTaken, copier != nil && copier.Order.Key == r.SenderKey():
			case copier != nil:
				tx.failCopier(copier.Order.Key, errs.Failed(errs.ReasonCopierStopped, "volume %q is being given another disk by %s", part.Target, r.Describe()))
			case r.Move != nil:
				hadUsers = true
				tx.changeAlloc(claim.Alloc, func(a *workload.Allocation) { a.MoveWanted, a.ReturnsTo = true, a.Node })
			default:
				hadUsers = true
				tx.wantMove(claim.Alloc)
			}
		}
	}
	return hadUsers
}

func (tx *txn) wantMove(id structs.AllocID) {
	if alloc := tx.Alloc(id); alloc != nil && !alloc.MoveWanted {
		tx.changeAlloc(id, func(a *workload.Allocation) { a.MoveWanted = true })
	}
}

// swap gives each target its fresh disk, and returns the parts with the volumes that the old disks have become.
func (tx *txn) swap(r *structs.Replacement) []structs.ReplacementPart {
	parts := slices.Clone(r.Parts)
	for i, part := range parts {
		old, fresh := tx.Volume(r.Volume(part.Target)), tx.Volume(r.Volume(part.Fresh))
		detail := "by " + r.Describe()
		if old.MayExist() {
			parts[i].Aside = tx.setAside(old, r).ID
			detail += "; the old disk is volume " + parts[i].Aside
		}
		tx.spendName(old)

		v := old.SwappedFor(fresh, tx.now)
		if r.Move != nil {
			v = old.MovedFor(fresh, tx.now)
		}
		if size := max(old.Size(), old.WantedSize()); size > fresh.Spec.CapacityMin {
			v = tx.grown(v, size) // it was expanded meanwhile, or is being
		}
		tx.moveRecords(fresh, v.Key())
		tx.removeVolume(fresh)
		tx.putVolume(v)
		tx.plugins.add(old.Plugin)
		tx.record(v.Key(), structs.VolumeEvent{Kind: structs.EventSwapped, Detail: detail})
		tx.reopen(v)
	}
	return parts
}

func (tx *txn) grown(v *structs.Volume, size int64) *structs.Volume {
	next, err := v.Resize(size, tx.now)
	if err != nil {
		return v // the disk is larger already
	}
	if _, err := tx.Plugin(v.Plugin).Allows(v, next); err != nil {
		return v
	}
	return next
}

// setAside makes the volume's disk a volume of its own, with all that is still on record of it.
func (tx *txn) setAside(old *structs.Volume, r *structs.Replacement) structs.VolumeKey {
	from, to := old.Key(), old.Key()
	for try := 0; tx.Source(to) != nil || firstOf(tx.UnfinishedSnapshots(to)) != nil; try++ {
		to.ID = structs.AsideID(from.ID, tx.now, try)
	}
	tx.putVolume(old.SetAside(to.ID, r.Keep, tx.now).WithSwap(func(s *structs.Swap) { s.Spare = r.Move != nil }))
	tx.record(to, structs.VolumeEvent{Kind: structs.EventSwapped, Detail: "it was the disk of volume " + from.ID})
	tx.moveRecords(old, to)
	for _, a := range slices.Collect(tx.Attachments(from)) {
		moved := *a
		moved.Volume = to
		tx.removeAttachment(a)
		tx.putAttachment(&moved)
	}
	for _, claim := range slices.Collect(tx.Claims(from)) {
		if claim.State != structs.ClaimWaiting {
			tx.removeClaim(claim)
			tx.putClaim(claim.MovedTo(to))
		}
	}
	return to
}

// moveRecords passes on what follows a disk to its new ID: its snapshots, and where it may still be attached.
func (tx *txn) moveRecords(v *structs.Volume, to structs.VolumeKey) {
	for _, snapshot := range slices.Collect(snapshots.list(&tx.Snapshot, "volume", volumeKey(v.Key()))) {
		if snapshot.Of(v) || snapshot.Step() != "" && !snapshot.Orphan {
			moved := *snapshot
			moved.Volume = to
			snapshots.put(tx, &moved)
			tx.followMember(snapshot)
		}
	}
	was := tx.History(v.Key())
	tx.changeHistory(to, func(h *structs.History) {
		if h.Search, h.LastUnanswered = was.Search, nil; was.LastUnanswered != nil {
			h.LastUnanswered = new(*was.LastUnanswered)
			h.LastUnanswered.Volume = to
		}
	})
	// The swap has waited for its time-out.
	intents.remove(tx, &structs.Intent{Volume: v.Key()})
}

// followMember tells the snapshot's group, if it has one, which volumes its members are now of.
func (tx *txn) followMember(member *structs.Snapshot) {
	if member.Group == "" {
		return
	}
	group := *tx.VolumeSnapshot(structs.SnapshotKey{Plugin: member.Key.Plugin, Name: member.Group})
	group.Members = nil
	for _, one := range tx.GroupMembers(tx.VolumeSnapshot(group.Key)) {
		group.Members = append(group.Members, one.Volume)
	}
	snapshots.put(tx, &group)
}

// spendName keeps a job's later order under the ID from meeting the old disk, and forgets any other that the ID meant.
func (tx *txn) spendName(old *structs.Volume) {
	tx.forgetFormerDisk(old.SourceKey())
	if old.MayExist() && old.DiskName() == structs.ProviderName(tx.ClusterID(), old.Key(), old.NameGeneration) {
		tx.changeFormerDisk(old.Key(), func(d *structs.FormerDisk) { d.SpentNames = old.NameGeneration + 1 })
	}
}

// withUnspentName returns a job's new volume under a name that has not passed to another volume.
func (s *Snapshot) withUnspentName(v *structs.Volume) *structs.Volume {
	for former := s.FormerDisk(v.Key()); former != nil && v.NameGeneration < former.SpentNames; {
		v = v.WithNextName(s.ClusterID())
	}
	return v
}

// reopen lets the waiters in. They were placed for one of two disks, and those that cannot reach this one are replaced.
func (tx *txn) reopen(v *structs.Volume) {
	for _, waiter := range slices.Collect(tx.Waiters(v.Key())) {
		fitted := waiter.Refitted(v, tx.Instance(v.Plugin, structs.PluginNode, waiter.Node))
		if tx.putClaim(fitted); fitted.Misplaced {
			tx.wantMove(waiter.Alloc)
		}
	}
	tx.admissible.add(v.Key())
}

// NextToExpire returns the volume, of those that swaps have set aside, whose time is up first.
func (s *Snapshot) NextToExpire() *structs.Volume { return volumes.first(s, "kept", key{}) }

// ExpireVolume ends the time for which an old disk is kept. It is deleted once it is unused.
type ExpireVolume struct{ Volume structs.VolumeKey }

func (c *ExpireVolume) apply(tx *txn) error {
	v := tx.Volume(c.Volume)
	swap := v.Swapped()
	if swap.KeepUntil.IsZero() || tx.now.Before(swap.KeepUntil) {
		return errs.Errorf(errs.Stale, "volume %s is still to be kept", c.Volume)
	}
	tx.putVolume(v.Kept())
	if v.Deletion != nil {
		return nil
	}
	_, shared := (&DeleteVolume{Volume: c.Volume}).Target(&tx.Snapshot)
	unsettled := v.MustBeSettled()
	if r := tx.ReplacementOf(v); r != nil && r.Move != nil {
		unsettled = nil // the move has become needless, and ends with it
	}
	if err := cmp.Or(shared, unsettled, tx.Plugin(v.Plugin).AllowsDelete(v)); err != nil {
		tx.record(c.Volume, structs.VolumeEvent{Kind: structs.EventUpdated, Detail: "kept beyond keep_replaced: " + err.Error()})
		return nil
	}
	tx.markDeleted(c.Volume, true, nil)
	if marked := tx.Volume(c.Volume); marked != nil && (swap.Doubted || v.Hold != nil) {
		tx.putVolume(marked.Restored(tx.now))
	}
	return nil
}

// behind reports whether the volume's ID has come to mean another disk more often than the state knows.
func (s *Snapshot) behind(use structs.DiskUse) bool {
	v := s.Source(use.Source)
	return v != nil && use.Swaps > v.Swapped().Count && use.Index > v.CreateIndex
}

// swappedSince returns what the present state's volumes mean, for those that were swapped after the backup.
func swappedSince(backup, present *Snapshot) (uses []structs.DiskUse) {
	for v := range volumes.all(present) {
		if count := v.Swapped().Count; count > 0 && backup.ClusterID() == present.ClusterID() && backup.Volume(v.Key()).Swapped().Count < count {
			uses = append(uses, structs.DiskUse{Source: v.SourceKey(), Plugin: v.Plugin, ExternalID: v.ExternalID, Swaps: count})
		}
	}
	return uses
}
