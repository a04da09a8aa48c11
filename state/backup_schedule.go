package state

import (
	"iter"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

var backupSchedules = &table[structs.BackupSchedule]{
	id: backupScheduleTable, name: "backup-schedules", since: 2,
	key: func(s *structs.BackupSchedule) key { return slotKey(s.Slot) },
	indexes: map[string]index[structs.BackupSchedule]{
		"wake": func(s *structs.BackupSchedule) key {
			if at, ok := s.Wake(); ok {
				return key{}.at(at)
			}
			return nil
		},
	},
	multiIndexes: map[string]multiIndex[structs.BackupSchedule]{
		"source": func(s *structs.BackupSchedule) (keys []key) {
			for _, source := range s.Sources {
				keys = append(keys, keyOf(s.Slot.Namespace, source))
			}
			return keys
		},
	},
	stamp: func(s, _ *structs.BackupSchedule, c *Changes) { s.ModifyIndex = c.Index },
	log:   func(c *Changes) *[]Change[structs.BackupSchedule] { return &c.BackupSchedules },
}

func slotKey(s structs.BackupSlot) key {
	return keyOf(s.Namespace, s.Job, s.Group).ordered(uint64(s.Index))
}

// BackupSchedule returns the schedule of one slot.
func (s *Snapshot) BackupSchedule(slot structs.BackupSlot) *structs.BackupSchedule {
	return backupSchedules.get(s, slotKey(slot))
}

// BackupSchedules lists them all.
func (s *Snapshot) BackupSchedules() iter.Seq[*structs.BackupSchedule] { return backupSchedules.all(s) }

// JobBackupSchedules lists a job's, by group and index.
func (s *Snapshot) JobBackupSchedules(k structs.JobKey) iter.Seq[*structs.BackupSchedule] {
	return backupSchedules.list(s, primary, jobKey(k))
}

// VolumeBackupSchedules lists those that cover the volume.
func (s *Snapshot) VolumeBackupSchedules(v *structs.Volume) []*structs.BackupSchedule {
	found := slices.Collect(backupSchedules.list(s, "source", volumeKey(v.Key())))
	if v.BoundAs != "" {
		found = slices.AppendSeq(found, backupSchedules.list(s, "source", volumeKey(v.SourceKey())))
	}
	return found
}

// WakingBackupSchedules lists those that time brings work for, the soonest first.
func (s *Snapshot) WakingBackupSchedules() iter.Seq[*structs.BackupSchedule] {
	return backupSchedules.list(s, "wake", key{})
}

// checkRepositoriesOf refuses a job whose backups would have nowhere to go.
func (s *Snapshot) checkRepositoriesOf(job *workload.Job) error {
	for _, group := range job.Groups {
		if p := group.Backup; p != nil && p.Repository != "" && !job.Stop && s.Repository(structs.RepositoryKey{Namespace: job.Namespace, Name: p.Repository}) == nil {
			return errs.Errorf(errs.Invalid, "group %q: backup: repository %q does not exist in namespace %q: add it with `backup repository apply`", group.Name, p.Repository, job.Namespace)
		}
	}
	return nil
}

func hasSchedule(g *workload.Group) bool { return g.Backup != nil && g.Backup.Schedule != "" }

// followJob gives each of the job's slots that has a schedule a row, and removes the others.
func (tx *txn) followJob(change Change[workload.Job]) {
	scheduled := func(job *workload.Job) bool {
		return job != nil && !job.Stop && slices.ContainsFunc(job.Groups, hasSchedule)
	}
	if !scheduled(change.Before) && !scheduled(change.After) {
		return
	}
	job, wanted := change.Row(), map[structs.BackupSlot]bool{}
	for _, group := range job.Groups {
		if !scheduled(change.After) || !hasSchedule(group) {
			continue
		}
		for i := range group.BackupCount() {
			slot := structs.BackupSlot{Namespace: job.Namespace, Job: job.ID, Group: group.Name, Index: i}
			wanted[slot] = true
			tx.followGroup(slot, group)
		}
	}
	for _, schedule := range slices.Collect(tx.JobBackupSchedules(job.Key())) {
		if !wanted[schedule.Slot] {
			backupSchedules.remove(tx, schedule)
		}
	}
}

func (tx *txn) followGroup(slot structs.BackupSlot, group *workload.Group) {
	old, p := tx.BackupSchedule(slot), group.Backup
	next := &structs.BackupSchedule{Slot: slot, Since: tx.now, CreatedAt: tx.now}
	switch {
	case old == nil:
		// The job may have been stopped, and be back while its last backup is still under way.
		if b := backups.first(&tx.Snapshot, "running", slotKey(slot)); b != nil {
			next.Running = b.Key.ID
		}
	case old.Cron == p.Schedule && old.Verify == p.Verify && old.TimeZone == p.TimeZone:
		next = new(*old)
	default:
		if next = old.Afresh(tx.now); old.Next.IsZero() {
			next.Since = old.Since
		} else if !old.Next.After(tx.now) {
			next.Since = old.Next.Add(-time.Second) // a run that is owed stays so, if the new schedule has it
		}
	}
	if next.Review = false; p.Verify == "" {
		next.VerifyError = ""
	}
	next.Sources, next.Cron, next.Verify, next.TimeZone, next.Repository = group.BackupSources(slot.Index), p.Schedule, p.Verify, p.TimeZone, p.Repository
	backupSchedules.put(tx, tx.withLastGood(next))
}

// withLastGood changes a row that is not stored yet.
func (s *Snapshot) withLastGood(schedule *structs.BackupSchedule) *structs.BackupSchedule {
	schedule.LastGood, schedule.LastGoodAt = "", time.Time{}
	if b := firstOf(filter(s.GoodBackups(schedule.Slot, schedule.Repository), isSound)); b != nil {
		schedule.LastGood, schedule.LastGoodAt = b.Key.ID, b.Manifest.At
	}
	return schedule
}

// isSound reports whether nothing is known against a good backup.
func isSound(b *structs.Backup) bool { return b.VerifyError == "" }

// followBackup tells a slot's schedule that one of its backups has ended, or is being deleted.
func (tx *txn) followBackup(old, b *structs.Backup) {
	switch schedule := tx.BackupSchedule(b.Slot()); {
	case schedule == nil:
	case !old.Ended():
		backupSchedules.put(tx, schedule.After(b, tx.now))
	case schedule.LastGood == b.Key.ID:
		backupSchedules.put(tx, tx.withLastGood(new(*schedule)))
	}
}

// AdvanceSchedule does what the leader has found due for a schedule, which takes a time zone. It is refused if the row
// has changed since, so that no run is started twice.
type AdvanceSchedule struct {
	Slot  structs.BackupSlot
	Index uint64
	// Next and NextVerify take the place of the row's.
	Next, NextVerify time.Time
	// Start begins a backup. Late is true if more than one run has come due since the last.
	Start *BackupOrder
	Late  bool
	// Verify, if set, is the ID for a verification of the newest good backup.
	Verify string
	// Expire are the backups that retention no longer keeps.
	Expire []string
}

func (c *AdvanceSchedule) apply(tx *txn) error {
	old := tx.BackupSchedule(c.Slot)
	if old == nil || old.ModifyIndex != c.Index || c.Start != nil && old.Running != "" {
		return errs.Errorf(errs.Stale, "the backup schedule of %s has moved on", c.Slot)
	}
	next := *old
	next.Next, next.NextVerify, next.Review = c.Next, c.NextVerify, false
	switch {
	case c.Start != nil:
		if err := c.start(tx, old, &next); err != nil {
			return err
		}
	case next.Running != "" && !next.Overrun && !tx.now.Before(next.Next):
		next.Overrun = true
		tx.miss(&next, heldUp(next.Next))
	}
	backupSchedules.put(tx, &next)
	for _, id := range c.Expire {
		if b := tx.Backup(structs.BackupKey{Namespace: c.Slot.Namespace, ID: id}); b != nil && b.Slot() == c.Slot && tx.MayExpire(b) {
			tx.dropBackup(b)
		}
	}
	if b := firstOf(tx.GoodBackups(c.Slot, next.Repository)); c.Verify != "" && b != nil && !tx.verifying(&next) {
		if err := tx.startVerification(b, c.Verify); err != nil {
			tx.noteVerification(b.Key, err.Error())
		}
	}
	return nil
}

func (c *AdvanceSchedule) start(tx *txn, old, next *structs.BackupSchedule) error {
	b, err := tx.newBackup(*c.Start)
	if err != nil {
		return err
	}
	b.Scheduled, next.Running, next.RetryAt = true, b.Key.ID, time.Time{}
	tx.putBackup(b)
	if !c.Next.Equal(old.Next) {
		next.Failures = 0 // it is no retry
	}
	if c.Late && old.Missed == "" {
		tx.miss(next, lateStart(old.Next, tx.now))
	}
	return nil
}

func stamp(t time.Time) string { return t.UTC().Format(time.DateTime + " MST") }

// miss changes a row that is not stored yet.
func (tx *txn) miss(schedule *structs.BackupSchedule, why string) {
	schedule.Missed = why
	for _, source := range schedule.Sources {
		if v := tx.Source(structs.VolumeKey{Namespace: schedule.Slot.Namespace, ID: source}); v != nil {
			tx.record(v.Key(), backupFailure(why))
		}
	}
}

// verifying reports whether one of the schedule's backups is being read.
func (s *Snapshot) verifying(schedule *structs.BackupSchedule) bool {
	read := func(b *structs.Backup) bool { return s.BackupInUse(b.Key.Namespace, b.Key.ID) }
	return firstOf(filter(s.GoodBackups(schedule.Slot, schedule.Repository), read)) != nil
}

// MayExpire reports whether retention may remove the backup: a schedule of this cluster took it, nothing
// reads it, and for each of its volumes the schedule has a newer one that nothing is known against.
func (s *Snapshot) MayExpire(b *structs.Backup) bool {
	if b.Phase != structs.BackupGood || !b.Scheduled || b.Held || s.BackupInUse(b.Key.Namespace, b.Key.ID) {
		return false
	}
	uncovered := slices.Clone(b.Parts)
	for newer := range s.GoodBackups(b.Slot(), b.Repository) {
		if newer.Key == b.Key || len(uncovered) == 0 {
			break
		}
		if isSound(newer) || !isSound(b) {
			uncovered = slices.DeleteFunc(uncovered, func(part structs.BackupPart) bool {
				return slices.ContainsFunc(newer.Parts, func(other structs.BackupPart) bool { return other.Volume == part.Volume })
			})
		}
	}
	return len(uncovered) == 0
}
