package state

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// DeleteBackup asks for a backup to be deleted with its data, or to be given up if it is under way. It also lets one go on that is held.
type DeleteBackup struct {
	Backup structs.BackupKey
	// Repository is where it was found. It may be left out if the backup has a row.
	Repository string
}

func (c *DeleteBackup) apply(tx *txn) error {
	b := tx.Backup(c.Backup)
	switch {
	case tx.BackupInUse(c.Backup.Namespace, c.Backup.ID):
		return errs.Errorf(errs.Conflict, "backup %s is being read by a restore or a verification", c.Backup.Short())
	case b != nil && b.Update != nil && tx.awaitsData(b):
		return errs.Errorf(errs.Conflict, "job %q waits for the data of backup %s: revert it again, or submit another version", b.Manifest.JobID, c.Backup.Short())
	case b == nil && c.Repository == "":
		return errs.Errorf(errs.NotFound, "backup not found: %.140q", c.Backup.ID)
	case b == nil:
		b = &structs.Backup{Key: c.Backup, Repository: c.Repository, Phase: structs.BackupGood, CreatedAt: tx.now}
		b.Manifest.At = tx.now
		if err := tx.needRepositoryOf(b); err != nil {
			return err
		}
	case c.Repository != "" && c.Repository != b.Repository:
		return errs.Errorf(errs.Conflict, "backup %s is on record in repository %q: what %q holds of it can be deleted only after that", c.Backup.Short(), b.Repository, c.Repository)
	case !b.Ended():
		tx.endBackup(b, structs.BackupDeleting, "it was cancelled")
		return nil
	}
	tx.dropBackup(b)
	return nil
}

// dropBackup marks an ended backup for deletion, and ends any back-off.
func (tx *txn) dropBackup(b *structs.Backup) {
	next := b.In(structs.BackupDeleting, tx.now)
	next.Held, next.Cleanup, next.Forgetting = false, nil, nil
	if b.Phase == structs.BackupGood || b.Held {
		next.Litter = b.Repository != "" // one that is held may have been finished since
	}
	tx.putBackup(next)
}

// checkNotKept refuses to delete a snapshot that is a good backup's data.
func (s *Snapshot) checkNotKept(snapshot *structs.Snapshot) error {
	for b := range s.backupsWith(snapshot.Key) {
		if b.KeepsSnapshots() && slices.Contains(b.Snapshots, structs.BackupSnapshot{Key: snapshot.Key, Index: snapshot.CreateIndex}) {
			return errs.Errorf(errs.Conflict, "snapshot %q is the data of backup %s: delete the backup instead", snapshot.Key.Name, b.Key.Short())
		}
	}
	return nil
}

// litterOf returns the backups that have something to remove from a repository, and the copier that is at that, if any.
func (s *Snapshot) litterOf(k structs.RepositoryKey) (littering []*structs.Backup, forgetter structs.CopierKey) {
	for b := range backups.list(s, "litter", keyOf(k.Namespace, k.Name)) {
		if littering = append(littering, b); b.Forgetter != "" {
			forgetter = structs.CopierKey{Namespace: k.Namespace, Name: b.Forgetter}
		}
	}
	return littering, forgetter
}

// forgetAt returns when a ForgetBackups is due for the repository, and false while it waits for a copier or has nothing to do.
func (s *Snapshot) forgetAt(k structs.RepositoryKey) (at time.Time, ok bool) {
	littering, forgetter := s.litterOf(k)
	if forgetter.Name != "" {
		copier := s.Copier(forgetter)
		return time.Time{}, copier == nil || copier.Ended()
	}
	for _, b := range littering {
		if b.Forgetting == nil {
			return time.Time{}, true
		}
		if !ok || b.Forgetting.NextTry.Before(at) {
			at, ok = b.Forgetting.NextTry, true
		}
	}
	return at, ok
}

// DueForgets returns the entries that are due to remove data from repositories, and when time alone makes another so, or zero.
func (s *Snapshot) DueForgets(now time.Time) (due []*ForgetBackups, wake time.Time) {
	var littered queue[structs.RepositoryKey]
	for b := range backups.list(s, "litter", key{}) {
		littered.add(b.RepositoryKey())
	}
	for _, k := range littered.items {
		switch at, ok := s.forgetAt(k); {
		case !ok:
		case !now.Before(at):
			due = append(due, &ForgetBackups{Repository: k})
		case wake.IsZero() || at.Before(wake):
			wake = at
		}
	}
	return due, wake
}

// ForgetBackups starts the one copier that removes all of a repository's litter, or takes its outcome.
type ForgetBackups struct{ Repository structs.RepositoryKey }

func (c *ForgetBackups) apply(tx *txn) error {
	if at, ok := tx.forgetAt(c.Repository); !ok || tx.now.Before(at) {
		return errs.Errorf(errs.Stale, "repository %q has nothing to forget now", c.Repository.Name)
	}
	littering, forgetter := tx.litterOf(c.Repository)
	if forgetter.Name != "" {
		tx.endForgetting(littering, forgetter)
		return nil
	}
	order := structs.CopierOrder{
		Key:  structs.CopierKey{Namespace: c.Repository.Namespace, Name: fmt.Sprint("forget-", tx.changes.Index)},
		Kind: structs.CopyForget, Repository: c.Repository.Name,
	}
	for _, b := range littering {
		if b.Phase != structs.BackupGood {
			order.Forget = append(order.Forget, b.Key.ID)
		}
	}
	err := tx.startCopier(order)
	for _, b := range littering {
		tx.changeBackup(b, func(b *structs.Backup) {
			if err == nil {
				b.Forgetter = order.Key.Name
			} else {
				b.Forgetting = forgetFailed(b.Forgetting, err, tx.now)
			}
		})
	}
	return nil
}

func (tx *txn) endForgetting(littering []*structs.Backup, forgetter structs.CopierKey) {
	copier := tx.Copier(forgetter)
	for _, b := range littering {
		if b.Forgetter == "" {
			continue
		}
		tx.changeBackup(b, func(b *structs.Backup) {
			switch b.Forgetter = ""; {
			case copier == nil:
			case copier.Phase == structs.CopierFailed:
				b.Forgetting = forgetFailed(b.Forgetting, copier.Failure, tx.now)
			case b.Phase == structs.BackupGood || slices.Contains(copier.Order.Forget, b.Key.ID):
				b.Litter, b.Forgetting = false, nil
			}
		})
	}
	tx.removeCopier(forgetter)
}

// forgetFailed backs off further than a plugin's call does, as each try has the repository to itself.
func forgetFailed(last *structs.Failure, err error, now time.Time) *structs.Failure {
	f := structs.Failed(last, err, now, 0)
	f.NextTry = now.Add(min(max(now.Sub(f.Since), time.Minute), 6*time.Hour))
	return f
}

// holdBackups follows a restore of the cluster's state. A backup that was under way may have been finished since, and one that
// was to go may be the last that is left. So none goes on, and nothing of any is deleted unasked.
func (tx *txn) holdBackups() {
	for _, b := range slices.Collect(backups.all(&tx.Snapshot)) {
		if !b.Ended() {
			tx.endBackup(b, structs.BackupFailed, "the cluster's state was restored")
		}
		if b.Forgetter != "" {
			tx.removeCopier(structs.CopierKey{Namespace: b.Key.Namespace, Name: b.Forgetter})
		}
		if b = tx.Backup(b.Key); b != nil {
			tx.changeBackup(b, func(b *structs.Backup) { b.Held, b.Forgetter = true, "" })
		}
	}
	for _, schedule := range slices.Collect(backupSchedules.all(&tx.Snapshot)) {
		schedule = schedule.Afresh(tx.now)
		schedule.RetryAt = time.Time{}
		backupSchedules.put(tx, schedule)
	}
}

// releaseRepository forgets the backups in a repository that is being deleted. Their data stays, and is found again with it.
func (tx *txn) releaseRepository(k structs.RepositoryKey) error {
	if job := jobs.first(&tx.Snapshot, "repository", repositoryKey(k)); job != nil {
		return errs.Errorf(errs.Conflict, "repository %q is in use: the backup block of job %q names it", k.Name, job.ID)
	}
	return tx.forgetBackups(tx.RepositoryBackups(k))
}

// repositoryKeys lists a job that is not stopped under each repository that its backup blocks name.
func repositoryKeys(job *workload.Job) (keys []key) {
	var names queue[string]
	for _, group := range job.Groups {
		if p := group.Backup; p != nil && p.Repository != "" && !job.Stop {
			names.add(p.Repository)
		}
	}
	for _, name := range names.items {
		keys = append(keys, keyOf(job.Namespace, name))
	}
	return keys
}

// releaseNamespace forgets what is left of the backups of a namespace that is being deleted.
func (tx *txn) releaseNamespace(name string) error {
	return tx.forgetBackups(tx.Backups(Page{Namespace: name}))
}

func (tx *txn) forgetBackups(picked iter.Seq[*structs.Backup]) error {
	for _, b := range slices.Collect(picked) {
		if b.Unfinished() || b.Forgetter != "" || len(b.Snapshots) > 0 {
			return errs.Errorf(errs.Conflict, "backup %s is in the way: it is %s, and has snapshots or work left", b.Key.Short(), b.Phase)
		}
		backups.remove(tx, b)
	}
	return nil
}
