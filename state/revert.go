package state

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// RevertJob makes a new version of a job that asks for what an earlier one did.
type RevertJob struct {
	Job     structs.JobKey
	Version uint64
	// From, if set, is the version that the job has to be at.
	From *uint64
	// Data brings the volumes back too, as they were when the job left that version. The disks that they give up are kept for Keep.
	Data   bool
	Keep   time.Duration
	Caller structs.Caller
	Eval   *workload.Evaluation
}

func (c *RevertJob) apply(tx *txn) error {
	target, err := tx.NeedJobVersion(c.Job, c.Version)
	if err != nil {
		return err
	}
	job := tx.Job(c.Job)
	switch {
	case c.From != nil && *c.From != job.Version:
		return errs.Errorf(errs.Conflict, "job %q is at version %d, not %d", job.ID, job.Version, *c.From)
	case target == job:
		return errs.Errorf(errs.Invalid, "job %q is at version %d already", job.ID, job.Version)
	}
	r := revert{job: job, target: target, caller: c.Caller, restorer: c.Caller, keep: c.Keep}
	if c.Data {
		if r.backups, err = tx.DataOf(target); err != nil {
			return err
		}
	}
	evals.put(tx, c.Eval)
	if err := r.apply(tx); err != nil || c.Data {
		return err
	}
	// This is the operator's word to go on with the data as it is.
	for _, b := range slices.Collect(tx.UpdateBackups(c.Job)) {
		if b.Update.RevertIndex == tx.changes.Index && !b.Update.Restoring() {
			tx.changeUpdateBackup(b, func(u *structs.UpdateBackup) { u.RevertIndex = 0 })
		}
	}
	return nil
}

// DataOf returns the backups that give a job the data of one of its versions, or says why that cannot be had whole.
func (s *Snapshot) DataOf(target *workload.Job) ([]*structs.Backup, error) {
	found := s.backupsOfVersion(target)
	if len(found) == 0 {
		return nil, errs.Errorf(errs.Conflict, "no data of version %d is kept: that takes revert_data in the version that followed it, and `job history` shows which have any", target.Version)
	}
	if last := s.slotWithoutData(target, found); last != nil {
		return nil, errs.Errorf(errs.Conflict, "%s has no snapshots of version %d, so only a part of the data could be brought back: use `backup restore` for that", last.Name(), target.Version)
	}
	return found, nil
}

// slotWithoutData returns the last allocation of a slot whose volumes another version has had, and that none of the backups is of, or nil.
func (s *Snapshot) slotWithoutData(target *workload.Job, found []*structs.Backup) *workload.Allocation {
	return firstOf(filter(slices.Values(s.lastInSlots(target.Key())), func(last *workload.Allocation) bool {
		return !slices.ContainsFunc(found, func(b *structs.Backup) bool { return inSlot(last, b) }) &&
			last.Group().Update.RevertData && len(writtenByBoth(target, last)) > 0 && !target.Runs(s.LastToRun(last), last.GroupName)
	}))
}

// backupsOfVersion returns the latest good one of each slot.
func (s *Snapshot) backupsOfVersion(job *workload.Job) []*structs.Backup {
	return slices.CompactFunc(slices.Collect(filter(s.UpdateBackups(job.Key()), func(b *structs.Backup) bool {
		return b.Ended() && b.Update.JobIndex == job.ModifyIndex
	})), func(a, b *structs.Backup) bool { return a.Slot() == b.Slot() })
}

func (s *Snapshot) lastInSlots(k structs.JobKey) []*workload.Allocation {
	return slices.Collect(filter(s.PresentAllocs(k), func(a *workload.Allocation) bool { return a.Next == "" && !a.Beside() }))
}

func inSlot(alloc *workload.Allocation, b *structs.Backup) bool {
	return alloc.GroupName == b.Manifest.Group && alloc.Index == b.Manifest.Index
}

// failAndRevert stores a deployment that has failed, and takes its job back to the last stable version if that loses nothing.
func (tx *txn) failAndRevert(d *workload.Deployment, job *workload.Job) {
	deployments.put(tx, d)
	target := tx.StableJob(job.Key())
	if target == nil || target.SameSpec(job) {
		return
	}
	// The displaced disks are kept until someone deletes them. They get their own snapshots back, which steers nothing.
	r := revert{job: job, target: target, caller: structs.Caller{Tenant: true}}
	var err error
	if r.backups, err = tx.dataToDiscard(target); err == nil {
		err = r.apply(tx)
	}
	switch d = d.Editable(); {
	case err != nil:
		d.Reason += " - not rolling back: " + err.Error()
	case len(r.backups) > 0:
		d.Reason += fmt.Sprintf(" - rolling back to job version %d, with its data", target.Version)
	default:
		d.Reason += fmt.Sprintf(" - rolling back to job version %d", target.Version)
	}
	deployments.put(tx, d)
}

// dataToDiscard returns the backups of the slots that have left the stable version. It refuses if one of those has taken real writes since.
func (s *Snapshot) dataToDiscard(stable *workload.Job) (found []*structs.Backup, _ error) {
	lasts, kept := s.lastInSlots(stable.Key()), s.backupsOfVersion(stable)
	if last := s.slotWithoutData(stable, kept); last != nil {
		return nil, errs.Errorf(errs.Conflict, "%s has no snapshots of version %d. To run that on the data as it is, run `job revert %s %[2]d`", last.Name(), stable.Version, stable.ID)
	}
	for _, b := range kept {
		switch {
		case slices.ContainsFunc(lasts, func(a *workload.Allocation) bool { return inSlot(a, b) && stable.Runs(s.LastToRun(a), a.GroupName) }):
		case b.Update.Overtaken:
			return nil, errs.Errorf(errs.Conflict, "%s has been healthy since version %d, and has taken writes. To keep its data as it is, run `job revert %s %[2]d`; to give those writes up, add -data",
				b.Slot(), stable.Version, stable.ID)
		default:
			found = append(found, b)
		}
	}
	return found, nil
}

type revert struct {
	job, target *workload.Job
	backups     []*structs.Backup
	// caller is judged for the job's plugins, and restorer for the new disks.
	caller, restorer structs.Caller
	keep             time.Duration
}

// apply writes nothing if it returns an error.
func (r revert) apply(tx *txn) error {
	owners, err := tx.PluginOwnersWith(r.target, r.caller, tx.now)
	if err = cmp.Or(err, tx.checkRepositoriesOf(r.target), tx.NeedSecrets(nil, structs.SecretValues(r.target))); err != nil {
		return err
	}
	plans := make([]*ReplacementPlan, len(r.backups))
	for i, b := range r.backups {
		restore := RestoreOf(b, structs.ReplaceRestore)
		for _, source := range restore.Sources {
			// Its credentials have gone with it.
			if v := tx.Source(structs.VolumeKey{Namespace: b.Key.Namespace, ID: source.name()}); v == nil || v.Vacant() {
				return errs.Errorf(errs.Conflict, "volume %q has been deleted: `backup restore %s` makes it again", source.name(), b.Key.Short())
			}
		}
		restore.Key.ID, restore.Keep, restore.Caller = workload.DerivedID(b.Key.ID, tx.changes.Index), r.keep, r.restorer
		if plans[i], err = restore.Plan(&tx.Snapshot, tx.now); err != nil {
			return fmt.Errorf("the data of %s cannot be brought back: %w", b.Slot(), err)
		}
	}
	for _, owner := range owners {
		tx.putPluginOwner(owner)
	}
	tx.putVersion(new(*r.target), r.job)
	for i, plan := range plans {
		tx.beginReplacement(plan, fmt.Sprintf("%s of version %d of job %s began", plan.Replacement.Describe(), r.target.Version, r.job.ID))
		tx.changeUpdateBackup(r.backups[i], func(u *structs.UpdateBackup) {
			u.Restore, u.RevertIndex, u.Restored, u.RestoreError = plan.Replacement.Key.ID, tx.changes.Index, false, ""
		})
	}
	return nil
}

// endRevert notes the outcome of a restore, if a revert waits for it.
func (tx *txn) endRevert(r *structs.Replacement) {
	if b := tx.backupIn(r.Key.Namespace, "", r.Backup); b != nil && b.Update != nil && b.Update.Restore == r.Key.ID {
		tx.changeUpdateBackup(b, func(u *structs.UpdateBackup) {
			if u.Restored = r.Phase == structs.ReplaceDone; !u.Restored {
				u.RestoreError = cmp.Or(r.Error, "it was cancelled")
			}
		})
	}
}
