package state

import (
	"cmp"
	"encoding/json"
	"iter"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// maxBackupVolumes bounds the volumes of one backup.
	maxBackupVolumes = 256
	// keptFailures is how many failed backups a namespace remembers.
	keptFailures = 100
)

var backups = &table[structs.Backup]{
	id: backupTable, name: "backups", since: 2,
	key: func(b *structs.Backup) key { return keyOf(b.Key.Namespace, b.Key.ID) },
	indexes: map[string]index[structs.Backup]{
		"unfinished": when((*structs.Backup).Unfinished, func(b *structs.Backup) key { return keyOf(b.Key.Namespace) }),
		"running": when(
			func(b *structs.Backup) bool { return b.Scheduled && !b.Ended() },
			func(b *structs.Backup) key { return slotKey(b.Slot()) }),
		"opening": when(
			func(b *structs.Backup) bool { return b.Phase == structs.BackupWaiting || b.InstantOpen() },
			func(b *structs.Backup) key { return key{}.ordered(^b.CreateIndex) }),
		"good": when(
			func(b *structs.Backup) bool { return b.Phase == structs.BackupGood && b.Manifest.Group != "" },
			func(b *structs.Backup) key { return newestFirst(seriesKey(b.Slot(), b.Repository), b) }),
		"failed": when(
			func(b *structs.Backup) bool {
				return b.Phase == structs.BackupFailed && !b.Unfinished() && b.Forgetter == ""
			},
			func(b *structs.Backup) key { return keyOf(b.Key.Namespace).ordered(^b.CreateIndex) }),
		"update":     when(isUpdateBackup, func(b *structs.Backup) key { return slotKey(b.Slot()).ordered(^b.CreateIndex) }),
		"repository": func(b *structs.Backup) key { return repositoryKey(b.RepositoryKey()) },
		"undeleted":  when(func(b *structs.Backup) bool { return b.CleanupFailure() != nil }, func(b *structs.Backup) key { return keyOf(b.Key.Namespace) }),
		"litter": when(
			func(b *structs.Backup) bool { return b.Litter && !b.Held },
			func(b *structs.Backup) key { return keyOf(b.Key.Namespace, b.Repository) }),
	},
	multiIndexes: map[string]multiIndex[structs.Backup]{
		"snapshot": func(b *structs.Backup) (keys []key) {
			for _, own := range b.Snapshots {
				keys = append(keys, keyOf(string(own.Key.Plugin), own.Key.Name))
			}
			return keys
		},
		"volume": func(b *structs.Backup) (keys []key) {
			for _, part := range b.Parts {
				if use := volumeUse(b); use != "" {
					keys = append(keys, newestFirst(backupVolumeKey(b.Volume(part), use), b))
				}
			}
			return keys
		},
	},
	stamp: func(b, old *structs.Backup, c *Changes) {
		if b.ModifyIndex = c.Index; old == nil {
			b.CreateIndex = c.Index
		}
	},
	log: func(c *Changes) *[]Change[structs.Backup] { return &c.Backups },
}

// What a backup is to its volumes.
const (
	useBusy = "busy" // it is taking its instant, or a pause of it may be open
	useGood = "good"
)

func volumeUse(b *structs.Backup) string {
	switch {
	case b.InstantOpen() || len(b.Pauses) > 0:
		return useBusy
	case b.Phase == structs.BackupGood:
		return useGood
	}
	return ""
}

func backupVolumeKey(k structs.VolumeKey, use string) key { return keyOf(k.Namespace, k.ID, use) }

func newestFirst(k key, b *structs.Backup) key { return k.ordered(^uint64(b.Manifest.At.UnixNano())) }

func seriesKey(slot structs.BackupSlot, repository string) key {
	return append(slotKey(slot), keyOf(repository)...)
}

// Backup returns one backup.
func (s *Snapshot) Backup(k structs.BackupKey) *structs.Backup {
	return backups.get(s, keyOf(k.Namespace, k.ID))
}

// backupIn returns a backup's row, unless that is about another repository: `restic copy` keeps a backup's ID.
func (s *Snapshot) backupIn(namespace, repository, id string) *structs.Backup {
	if b := s.Backup(structs.BackupKey{Namespace: namespace, ID: id}); b != nil && b.Repository == repository {
		return b
	}
	return nil
}

// Backups lists backups by namespace and ID.
func (s *Snapshot) Backups(p Page) iter.Seq[*structs.Backup] {
	return backups.byName(s, primary, key{}, p)
}

// RepositoryBackups lists those of one repository by ID.
func (s *Snapshot) RepositoryBackups(k structs.RepositoryKey) iter.Seq[*structs.Backup] {
	return backups.list(s, "repository", repositoryKey(k))
}

// UndeletedBackups lists those whose snapshots, or whose data in a repository, could not be deleted.
func (s *Snapshot) UndeletedBackups() iter.Seq[*structs.Backup] {
	return backups.list(s, "undeleted", key{})
}

// UnfinishedBackups lists those that have a step left, but for the removal of data from a repository.
func (s *Snapshot) UnfinishedBackups() iter.Seq[*structs.Backup] {
	return backups.list(s, "unfinished", key{})
}

// OpeningBackups lists those that are yet to take their instant, newest first.
func (s *Snapshot) OpeningBackups() iter.Seq[*structs.Backup] {
	return backups.list(s, "opening", key{})
}

func (s *Snapshot) backupsWith(snapshot structs.SnapshotKey) iter.Seq[*structs.Backup] {
	return backups.list(s, "snapshot", keyOf(string(snapshot.Plugin), snapshot.Name))
}

// GoodBackups lists a slot's good backups in one repository, or with "" those that keep snapshots, newest first.
func (s *Snapshot) GoodBackups(slot structs.BackupSlot, repository string) iter.Seq[*structs.Backup] {
	return backups.list(s, "good", seriesKey(slot, repository))
}

// LastGoodBackup returns the newest good backup that has the volume, or nil.
func (s *Snapshot) LastGoodBackup(k structs.VolumeKey) *structs.Backup {
	return firstOf(backups.list(s, "volume", backupVolumeKey(k, useGood)))
}

// LastRepositoryBackup is like LastGoodBackup, but passes over snapshots, which are lost with the volume's storage.
func (s *Snapshot) LastRepositoryBackup(k structs.VolumeKey) *structs.Backup {
	for b := range backups.list(s, "volume", backupVolumeKey(k, useGood)) {
		if b.Repository != "" {
			return b
		}
	}
	return nil
}

func (s *Snapshot) busyBackups(k structs.VolumeKey) iter.Seq[*structs.Backup] {
	return backups.list(s, "volume", backupVolumeKey(k, useBusy))
}

// BackupOrder asks for a backup: of a slot's lasting volumes, or of Volumes.
type BackupOrder struct {
	Key        structs.BackupKey
	Repository string
	// Job names the job to record, and Spec is that without its secrets. Volumes, if set, stand in for those of Group and Index.
	Job, Group string
	Index      int
	Spec       json.RawMessage
	Volumes    []string
	MaxPause   time.Duration
}

// StartBackups begins backups that were asked for by hand. A repeat does nothing.
type StartBackups struct{ Orders []BackupOrder }

func (c *StartBackups) apply(tx *txn) error {
	for _, order := range c.Orders {
		if tx.Backup(order.Key) != nil {
			continue
		}
		b, err := tx.newBackup(order)
		if err != nil {
			return err
		}
		for _, part := range b.Parts {
			if tx.Source(b.Volume(part)) == nil {
				return errs.Errorf(errs.NotFound, "volume not found: %.140q in namespace %q", part.Source, b.Key.Namespace)
			}
		}
		tx.putBackup(b)
	}
	return nil
}

func (tx *txn) newBackup(order BackupOrder) (*structs.Backup, error) {
	b := &structs.Backup{
		Key: order.Key, Repository: order.Repository, MaxPause: order.MaxPause, Phase: structs.BackupWaiting, Since: tx.now, CreatedAt: tx.now,
		Manifest: structs.Manifest{
			ID: order.Key.ID, Namespace: order.Key.Namespace, JobID: order.Job, Group: order.Group, Index: order.Index, Job: order.Spec, At: tx.now,
		},
	}
	if err := cmp.Or(tx.needNamespace(b.Key.Namespace), structs.ValidateID("the backup's ID", b.Key.ID), tx.needRepositoryOf(b)); err != nil {
		return nil, err
	}
	sources, job := order.Volumes, tx.Job(structs.JobKey{Namespace: b.Key.Namespace, ID: order.Job})
	if job != nil {
		b.NodePool = job.NodePool
	}
	if order.Group != "" && len(sources) == 0 {
		if job == nil || job.Group(order.Group) == nil {
			return nil, errs.Errorf(errs.Stale, "job %q has no group %q", order.Job, order.Group)
		}
		sources = job.Group(order.Group).BackupSources(order.Index)
	}
	if len(sources) == 0 || len(sources) > maxBackupVolumes {
		return nil, errs.Errorf(errs.Invalid, "a backup takes 1 to %d volumes, not %d", maxBackupVolumes, len(sources))
	}
	for _, source := range sources {
		if err := structs.ValidateID("volume", source); err != nil {
			return nil, err
		}
		b.Parts = append(b.Parts, structs.BackupPart{Source: source})
	}
	return b, nil
}

func (s *Snapshot) needRepositoryOf(b *structs.Backup) (err error) {
	if b.Repository != "" {
		_, err = s.NeedRepository(b.RepositoryKey())
	}
	return err
}

// putBackup is the one way to write a backup, so that its schedule follows it and no row stays for nothing.
func (tx *txn) putBackup(b *structs.Backup) {
	old := tx.Backup(b.Key)
	if b.Phase == structs.BackupDeleting && !b.Unfinished() && !b.Litter {
		backups.remove(tx, b)
	} else {
		backups.put(tx, b)
	}
	switch {
	case old == nil || old.Phase == b.Phase || !b.Ended():
	case b.Update == nil:
		tx.followBackup(old, b)
	case b.Phase == structs.BackupGood:
		tx.followUpdateBackup(b)
	}
	if b.Phase == structs.BackupFailed {
		failed := slices.Collect(backups.list(&tx.Snapshot, "failed", keyOf(b.Key.Namespace)))
		for _, stale := range failed[min(keptFailures, len(failed)):] {
			backups.remove(tx, stale)
		}
	}
}

func (tx *txn) changeBackup(b *structs.Backup, change func(*structs.Backup)) {
	next := *b
	change(&next)
	tx.putBackup(&next)
}

// recordBackup adds a line to the history of each of the backup's volumes.
func (tx *txn) recordBackup(b *structs.Backup, event structs.VolumeEvent) {
	for _, part := range b.Parts {
		if v := tx.Source(b.Volume(part)); v != nil {
			tx.record(v.Key(), event)
		}
	}
}

func backupFailure(detail string) structs.VolumeEvent {
	return structs.VolumeEvent{Kind: structs.EventFailed, Step: structs.StepBackup, Detail: detail}
}

// settleBackups draws the consequences that an entry has for backups and their schedules.
func (tx *txn) settleBackups() {
	for _, change := range tx.changes.Jobs {
		tx.followJob(change)
	}
	if len(tx.changes.Claims) == 0 && tx.changes.Outcome == nil || firstOf(tx.UnfinishedBackups()) == nil {
		return
	}
	for _, change := range tx.changes.Claims {
		if claim := change.After; claim != nil && (change.Before == nil || change.Before.State == structs.ClaimWaiting) {
			tx.noteClaim(claim)
		}
	}
	if o := tx.changes.Outcome; o != nil && o.Failure != nil && o.Failure.Answered() {
		tx.noteRefusal(o)
	}
}

// noteClaim spoils the backups whose instant a new claim falls into. The row keeps that, as the claim may be gone before anyone looks.
func (tx *txn) noteClaim(claim *structs.Claim) {
	writes := claim.State != structs.ClaimWaiting && !claim.Access.ReadOnly
	for _, b := range slices.Collect(tx.busyBackups(claim.Volume)) {
		if (writes || b.Method == structs.ByOnePass) && !structs.IsCopierJob(claim.Job) {
			tx.spoil(b, "volume "+errs.Quote(claim.Volume.ID)+" was claimed meanwhile by "+claim.Describe())
		}
	}
}

// yieldVolume makes a backup or a move that has claimed the volume itself give way to a job.
func (tx *txn) yieldVolume(k structs.VolumeKey, job string) {
	if !structs.IsCopierJob(job) {
		tx.yieldSender(tx.ReplacementOf(tx.Volume(k)))
	}
	for _, b := range slices.Collect(tx.busyBackups(k)) {
		if b.Method == structs.ByOnePass && !structs.IsCopierJob(job) {
			tx.spoil(b, "it gave way to job "+errs.Quote(job)+", which wants volume "+errs.Quote(k.ID))
		}
	}
}

func (tx *txn) spoil(b *structs.Backup, why string) {
	if b.InstantOpen() && b.Spoiled == "" {
		tx.changeBackup(b, func(b *structs.Backup) { b.Spoiled = why })
	}
}

// noteRefusal keeps a plugin's answer for the backup whose snapshot it is about. The snapshot's own row may not.
func (tx *txn) noteRefusal(o *Outcome) {
	for _, b := range slices.Collect(tx.backupsWith(o.Snapshot)) {
		i := slices.IndexFunc(b.Snapshots, func(s structs.BackupSnapshot) bool { return s.Key == o.Snapshot })
		switch {
		case o.Step == structs.StepDeleteSnapshot:
			tx.changeBackup(b, func(b *structs.Backup) { b.Cleanup = structs.Failed(b.Cleanup, &o.Failure.Err, tx.now, 0) })
		case !b.Ended() && !b.Snapshots[i].Draft && b.Refusal != o.Failure.Err.Message:
			tx.changeBackup(b, func(b *structs.Backup) { b.Refusal = o.Failure.Err.Message })
		}
	}
}
