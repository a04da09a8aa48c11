package state

import (
	"fmt"
	"iter"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// versionsWithData is for how many stable versions a job's snapshots are kept.
const versionsWithData = 2

func isUpdateBackup(b *structs.Backup) bool {
	return b.Update != nil && (!b.Ended() || b.Phase == structs.BackupGood)
}

// UpdateBackups lists those that revert_data has taken of a job, or is taking: by slot, and then the latest first.
func (s *Snapshot) UpdateBackups(k structs.JobKey) iter.Seq[*structs.Backup] {
	return backups.list(s, "update", jobKey(k))
}

func (s *Snapshot) updateBackupsOf(alloc *workload.Allocation) []*structs.Backup {
	return slices.Collect(backups.list(s, "update", slotKey(structs.BackupSlot{Namespace: alloc.Namespace, Job: alloc.JobID, Group: alloc.GroupName, Index: alloc.Index})))
}

// CheckRevertData refuses a job whose volumes are known to take no snapshots.
func (s *Snapshot) CheckRevertData(job *workload.Job) error {
	for _, group := range job.Groups {
		for _, block := range group.WrittenVolumes() {
			if plugin := s.pluginFor(job.Namespace, block); group.Update.RevertData && plugin != nil && errs.ClassOf(plugin.AllowsSnapshots()) == errs.Invalid {
				return fmt.Errorf("group %q: volume %q: revert_data: %w", group.Name, block.Name, plugin.AllowsSnapshots())
			}
		}
	}
	return nil
}

// AwaitedBackup returns the ID of the backup that keeps the allocation's claims waiting, or "".
func (s *Snapshot) AwaitedBackup(id structs.AllocID) string {
	if alloc := s.Alloc(id); alloc != nil {
		return alloc.AwaitsBackup
	}
	return ""
}

// LastToRun returns the version that may last have had the slot's volumes, as of the allocation. It is nil if that is not known.
func (s *Snapshot) LastToRun(alloc *workload.Allocation) *workload.Job {
	if alloc = s.lastAdmitted(alloc); alloc != nil {
		return alloc.Job
	}
	return nil
}

func (s *Snapshot) lastAdmitted(alloc *workload.Allocation) *workload.Allocation {
	for alloc != nil && alloc.AwaitsBackup != "" {
		alloc = s.Alloc(alloc.Previous)
	}
	return alloc
}

// KeepsSlotEmpty reports whether a revert has yet to bring the backup's data back for the job. No version may start on what is there meanwhile.
func KeepsSlotEmpty(b *structs.Backup, job *workload.Job) bool {
	return b.Update.Restoring() || b.Update.RevertIndex == job.ModifyIndex && !b.Update.Restored
}

func (s *Snapshot) awaitsData(b *structs.Backup) bool {
	job := s.Job(structs.JobKey{Namespace: b.Key.Namespace, ID: b.Manifest.JobID})
	return job != nil && KeepsSlotEmpty(b, job)
}

// guardData is called as an allocation takes its slot. If that leaves the last stable version, it has it wait for the slot's snapshots.
func (tx *txn) guardData(alloc, previous *workload.Allocation) error {
	taken, latest := tx.updateBackupsOf(alloc), tx.Job(alloc.JobKey())
	if slices.ContainsFunc(taken, func(b *structs.Backup) bool { return KeepsSlotEmpty(b, latest) }) {
		return errs.Errorf(errs.Stale, "the data of %s is being brought back", alloc.Name())
	}
	var left *workload.Job
	var volumes []string
	if alloc.JobIndex == latest.ModifyIndex {
		left, volumes = tx.dataToKeep(alloc, previous, taken)
	}
	for _, b := range taken {
		switch {
		case b.Ended():
		case left != nil && b.Update.JobIndex == left.ModifyIndex:
			alloc.AwaitsBackup = b.Key.ID
		default:
			tx.endBackup(b, structs.BackupDeleting, "the update was given up")
		}
	}
	if left == nil || alloc.AwaitsBackup != "" {
		return nil
	}
	b, err := tx.newBackup(BackupOrder{
		Key: structs.BackupKey{Namespace: alloc.Namespace, ID: workload.DerivedID(string(alloc.ID), tx.changes.Index)},
		Job: alloc.JobID, Group: alloc.GroupName, Index: alloc.Index, Spec: left.ForManifest(), Volumes: volumes,
	})
	if err == nil {
		b.Update, alloc.AwaitsBackup = &structs.UpdateBackup{Version: left.Version, JobIndex: left.ModifyIndex}, b.Key.ID
		tx.putBackup(b)
	}
	return err
}

// VolumesToSnapshot returns those that a slot would have snapshotted on going to the job, which need not be stored. previous may be nil.
func (s *Snapshot) VolumesToSnapshot(job *workload.Job, group string, index int, previous *workload.Allocation) []string {
	alloc := &workload.Allocation{Namespace: job.Namespace, JobID: job.ID, GroupName: group, Index: index, Job: job, JobIndex: job.ModifyIndex}
	_, volumes := s.dataToKeep(alloc, previous, s.updateBackupsOf(alloc))
	return volumes
}

// dataToKeep returns the version whose data has to be snapshotted before the allocation starts, with the volumes, or nil.
func (s *Snapshot) dataToKeep(alloc, previous *workload.Allocation, taken []*structs.Backup) (version *workload.Job, volumes []string) {
	name := alloc.GroupName
	if !alloc.Group().Update.RevertData {
		return nil, nil
	}
	stable, last := s.StableJob(alloc.JobKey()), s.lastAdmitted(previous)
	justRestored := slices.ContainsFunc(taken, func(b *structs.Backup) bool { return b.Update.RevertIndex == alloc.JobIndex })
	if stable == nil || justRestored || alloc.Job.Runs(stable, name) || alloc.Job.Runs(s.LastToRun(last), name) {
		return nil, nil
	}
	version = stable
	i := slices.IndexFunc(taken, func(b *structs.Backup) bool { return b.Ended() && b.Update.JobIndex == stable.ModifyIndex })
	switch {
	case i < 0:
	case last == nil:
		return nil, nil
	// A new snapshot supersedes that one, so no other version may have had the volumes since.
	case stable.Runs(last.Job, name) && (last.JobIndex <= stable.ModifyIndex || taken[i].Update.Restored):
	// It has taken real writes, though its version as a whole is not stable.
	case last.Health == workload.Healthy:
		version = last.Job
	default:
		return nil, nil
	}
	if volumes = writtenByBoth(version, alloc); len(volumes) == 0 {
		return nil, nil
	}
	return version, volumes
}

// writtenByBoth returns the volumes that the allocation writes to, and the version did in its slot.
func writtenByBoth(version *workload.Job, alloc *workload.Allocation) []string {
	own := writtenBy(alloc.Job, alloc.GroupName, alloc.Index)
	return slices.DeleteFunc(writtenBy(version, alloc.GroupName, alloc.Index), func(source string) bool { return !slices.Contains(own, source) })
}

func writtenBy(job *workload.Job, group string, index int) (sources []string) {
	if g := job.Group(group); g != nil && index < g.Count {
		for _, block := range g.WrittenVolumes() {
			sources = append(sources, block.SourceFor(index, ""))
		}
	}
	return sources
}

// followUpdateBackup lets the new version start once the backup is good, and removes those that have become needless.
func (tx *txn) followUpdateBackup(good *structs.Backup) {
	for _, part := range good.Parts {
		for _, waiter := range slices.Collect(tx.Waiters(good.Volume(part))) {
			if alloc := tx.Alloc(waiter.Alloc); alloc != nil && alloc.AwaitsBackup == good.Key.ID {
				tx.changeAlloc(alloc.ID, func(a *workload.Allocation) { a.AwaitsBackup = "" })
				tx.admissible.add(waiter.Volume)
			}
		}
	}
	job := structs.JobKey{Namespace: good.Key.Namespace, ID: good.Manifest.JobID}
	all := slices.Collect(tx.UpdateBackups(job))
	withData := slices.Collect(filter(tx.JobVersions(job), func(j *workload.Job) bool {
		return tx.IsStable(j) && slices.ContainsFunc(all, func(b *structs.Backup) bool { return b.Update.JobIndex == j.ModifyIndex })
	}))
	var oldest uint64
	if len(withData) >= versionsWithData {
		oldest = withData[versionsWithData-1].ModifyIndex
	}
	for _, b := range all {
		repeated := b.Key != good.Key && b.Slot() == good.Slot() && b.Update.JobIndex == good.Update.JobIndex
		if (b.Update.JobIndex < oldest || repeated) && b.Ended() && !b.Held && !tx.BackupInUse(b.Key.Namespace, b.Key.ID) {
			tx.dropBackup(b)
		}
	}
}

// overtakeBackups follows an allocation's turning healthy.
func (tx *txn) overtakeBackups(alloc *workload.Allocation) {
	for _, b := range tx.updateBackupsOf(alloc) {
		if b.CreateIndex <= alloc.CreateIndex && !b.Update.Overtaken {
			tx.changeUpdateBackup(b, func(u *structs.UpdateBackup) { u.Overtaken = true })
		}
	}
}

func (tx *txn) changeUpdateBackup(b *structs.Backup, change func(*structs.UpdateBackup)) {
	tx.changeBackup(b, func(b *structs.Backup) {
		b.Update = new(*b.Update)
		change(b.Update)
	})
}

// keepAwaitingData has a version wait for the data that its predecessor, which ran the same, was still waiting for.
func (tx *txn) keepAwaitingData(job, old *workload.Job) {
	for _, b := range slices.Collect(tx.UpdateBackups(job.Key())) {
		if b.Update.RevertIndex == old.ModifyIndex && !b.Update.Restored && job.Group(b.Manifest.Group) != nil && job.Runs(old, b.Manifest.Group) {
			tx.changeUpdateBackup(b, func(u *structs.UpdateBackup) { u.RevertIndex = tx.changes.Index })
		}
	}
}
