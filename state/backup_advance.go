package state

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// AdvanceBackup takes the step that NextBackupStep gives. It is refused if none is due.
type AdvanceBackup struct{ Backup structs.BackupKey }

func (c *AdvanceBackup) apply(tx *txn) error {
	b := tx.Backup(c.Backup)
	if b == nil {
		return errs.Errorf(errs.Stale, "backup %s is gone", c.Backup.Short())
	}
	switch step := tx.NextBackupStep(b, tx.now); {
	case step.Tidy:
		tx.tidyBackup(b)
	case step.To == structs.BackupFailed:
		tx.endBackup(b, structs.BackupFailed, step.Error)
	case step.To != "":
		tx.enter(cmp.Or(step.begun, b), step.To)
	default:
		return errs.Errorf(errs.Stale, "backup %s has no step that is due", c.Backup.Short())
	}
	return nil
}

// EndBackupCall is the outcome of the calls that pause, or resume, all of a backup's writers.
type EndBackupCall struct {
	Backup structs.BackupKey
	// Try is the backup's. Resumed are the writers that have answered, and none for the outcome of the pauses.
	Try     int
	Resumed []structs.AllocID
	// Error says why a pause did not begin, or did not hold. Warning says that an `after` command failed.
	Error, Warning string
	Frozen         time.Duration
}

func (c *EndBackupCall) apply(tx *txn) error {
	b, resumed := tx.Backup(c.Backup), len(c.Resumed) > 0
	switch {
	case b == nil || b.Try != c.Try || len(b.Pauses) == 0,
		!resumed && b.Phase != structs.BackupPausing,
		resumed && b.Phase != structs.BackupResuming && !b.Ended():
		return errs.Errorf(errs.Stale, "backup %s does not wait for that call", c.Backup.Short())
	case resumed:
		b = new(*b)
		b.Pauses = slices.DeleteFunc(slices.Clone(b.Pauses), func(pause structs.BackupPause) bool { return slices.Contains(c.Resumed, pause.Alloc) })
		b.Frozen, b.Warning = b.Frozen+c.Frozen, cmp.Or(errs.Shorten(c.Warning, errs.MaxMessage), b.Warning)
	}
	if b.Ended() {
		tx.putBackup(b)
	} else if why := cmp.Or(tx.backupTrouble(b), c.Error); why != "" {
		tx.endBackup(b, structs.BackupFailed, why)
	} else if resumed {
		tx.enter(b, structs.BackupSettling)
	} else {
		tx.enter(b, structs.BackupCutting)
	}
	return nil
}

// enter takes the backup into a phase, and asks for what that needs. If that is refused, the backup fails.
func (tx *txn) enter(b *structs.Backup, phase structs.BackupPhase) {
	if phase == structs.BackupGood {
		tx.endBackup(b, phase, "")
		return
	}
	next := b.In(phase, tx.now)
	next.Parts, next.Snapshots = slices.Clone(b.Parts), slices.Clone(b.Snapshots)
	var err error
	switch phase {
	case structs.BackupPreparing:
		err = tx.prepare(next)
	case structs.BackupCutting:
		next.Manifest.At = tx.now
		err = tx.cut(next)
	case structs.BackupSettling:
		if tx.groupRefused(b) {
			next.Phase, next.Try, next.Snapshots, next.Refusal = structs.BackupWaiting, b.Try+1, nil, ""
		}
	case structs.BackupCopying:
		err = tx.finishCopy(next)
	}
	if err != nil {
		tx.endBackup(next, structs.BackupFailed, err.Error())
		return
	}
	tx.putBackup(next)
}

// prepare starts what makes the pause short.
func (tx *txn) prepare(b *structs.Backup) error {
	if b.Method == structs.ByTwoPasses {
		return tx.startCopy(b)
	}
	for i, part := range b.Parts {
		if b.Method == structs.BySnapshots && tx.Plugin(part.Plugin).Controller.Drafts && len(b.Pauses) > 0 {
			if err := tx.takeSnapshot(b, part, draftName(b, i), map[string]string{structs.SnapshotDraft: "true"}); err != nil {
				return err
			}
		}
	}
	return nil
}

func draftName(b *structs.Backup, part int) string {
	return structs.MemberName(b.InstantName(), part) + "-draft"
}

func (tx *txn) cut(b *structs.Backup) error {
	switch b.Method {
	case structs.ByOnePass:
		return tx.startCopy(b)
	case structs.ByTwoPasses:
		return tx.advanceCopier(b.CopierKey(), structs.CopierSecondPass)
	}
	group := &CreateGroupSnapshot{Name: b.InstantName()}
	for i, part := range b.Parts {
		name := structs.MemberName(group.Name, i)
		b.Parts[i].Snapshot, group.Volumes = structs.SnapshotKey{Plugin: part.Plugin, Name: name}, append(group.Volumes, b.Volume(part))
		if b.Method == structs.ByGroupSnapshot {
			continue
		}
		var parameters map[string]string
		if slices.ContainsFunc(b.Snapshots, func(s structs.BackupSnapshot) bool { return s.Key.Name == draftName(b, i) }) {
			parameters = map[string]string{structs.SnapshotFromDraft: draftName(b, i)}
		}
		if err := tx.takeSnapshot(b, part, name, parameters); err != nil {
			return err
		}
	}
	if b.Method == structs.BySnapshots {
		return nil
	}
	b.Snapshots = append(b.Snapshots, structs.BackupSnapshot{Key: structs.SnapshotKey{Plugin: b.Parts[0].Plugin, Name: group.Name}, Index: tx.changes.Index})
	return group.apply(tx)
}

func (tx *txn) takeSnapshot(b *structs.Backup, part structs.BackupPart, name string, parameters map[string]string) error {
	if err := (&CreateSnapshot{Volume: b.Volume(part), Name: name, Parameters: parameters, Request: b.Key.ID}).apply(tx); err != nil {
		return err
	}
	b.Snapshots = append(b.Snapshots, structs.BackupSnapshot{
		Key: structs.SnapshotKey{Plugin: part.Plugin, Name: name}, Index: tx.changes.Index, Draft: parameters[structs.SnapshotDraft] != "",
	})
	return nil
}

// finishCopy has the snapshots copied, or tells a copier that has read the volumes themselves that its instant held.
func (tx *txn) finishCopy(b *structs.Backup) error {
	if !b.Copier {
		return tx.startCopy(b)
	}
	return tx.advanceCopier(b.CopierKey(), structs.CopierConfirmed)
}

func (tx *txn) startCopy(b *structs.Backup) error {
	err := tx.startCopier(*tx.copyOrder(b))
	b.Copier = err == nil
	return err
}

func (s *Snapshot) copyOrder(b *structs.Backup) *structs.CopierOrder {
	order := &structs.CopierOrder{
		Key: b.CopierKey(), Kind: structs.CopyBackup, Repository: b.Repository, NodePool: b.NodePool, Shares: b.Shares, Manifest: new(b.Manifest),
	}
	for _, part := range b.Parts {
		volume := structs.CopierVolume{Name: part.Volume, Volume: part.Volume, Snapshot: part.Snapshot, Capability: part.Capability, MountOptions: part.MountOptions}
		if snapshot := s.VolumeSnapshot(part.Snapshot); snapshot != nil {
			volume.Volume = snapshot.Volume.ID // its disk may have another ID by now
		}
		order.Volumes = append(order.Volumes, volume)
	}
	return order
}

// endBackup gives a backup that is under way its outcome, and stops its copier. tidyBackup sees to the rest.
func (tx *txn) endBackup(b *structs.Backup, phase structs.BackupPhase, why string) {
	next := b.In(phase, tx.now)
	next.Error = errs.Shorten(why, errs.MaxMessage)
	if b.Phase == structs.BackupPreparing {
		next.Pauses = nil // none was asked for
	}
	if copier := tx.Copier(b.CopierKey()); copier != nil {
		// A first pass is of no use once there is a second.
		next.Result, next.Litter = copier.Result, b.Method == structs.ByTwoPasses
		if phase != structs.BackupGood {
			next.Litter = tx.mayHaveWritten(copier)
		}
		tx.removeCopier(b.CopierKey())
	}
	switch tx.putBackup(next); phase {
	case structs.BackupGood:
		tx.recordBackup(b, structs.VolumeEvent{Kind: structs.EventBackedUp, Detail: "as backup " + b.Key.Short()})
	case structs.BackupFailed:
		tx.recordBackup(b, backupFailure(fmt.Sprintf("backup %s: %s", b.Key.Short(), next.Error)))
	}
}

func (s *Snapshot) mayHaveWritten(c *structs.Copier) bool {
	repository := s.Repository(structs.RepositoryKey{Namespace: c.Order.Key.Namespace, Name: c.Order.Repository})
	unopened := c.Failure != nil && slices.Contains([]errs.Reason{errs.ReasonWrongPassword, errs.ReasonNoRestic, errs.ReasonOtherRepository}, c.Failure.Reason)
	return c.Run != "" && !unopened && repository != nil && repository.ID != ""
}

// tidyBackup takes the step that tidyStep has found due.
func (tx *txn) tidyBackup(b *structs.Backup) {
	next := *b
	next.Pauses = slices.DeleteFunc(slices.Clone(b.Pauses), func(pause structs.BackupPause) bool { return tx.pauseIsOver(b, pause, tx.now) })
	if next.Copier = b.Copier && tx.CopierLeftovers(b.CopierKey()); !next.Copier {
		unwanted := b.Unwanted()
		for _, own := range unwanted {
			if snapshot := tx.snapshotOf(own); snapshot != nil && tx.mayMark(b, snapshot, tx.now) {
				tx.discardSnapshot(snapshot, b.Held)
			}
		}
		gone := func(own structs.BackupSnapshot) bool {
			return slices.Contains(unwanted, own) && tx.snapshotOf(own) == nil
		}
		next.Snapshots = slices.DeleteFunc(slices.Clone(b.Snapshots), gone)
	}
	if len(next.Unwanted()) == 0 {
		next.Cleanup = nil
	}
	tx.putBackup(&next)
}

func (tx *txn) discardSnapshot(snapshot *structs.Snapshot, held bool) {
	marked := snapshot.MarkDeleted(tx.SecretsToDelete(tx.withData(snapshot)[0], nil), tx.now)
	if marked != nil {
		marked.Held = held
	}
	tx.replaceSnapshot(snapshot, marked)
}
