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
	for alloc != nil && alloc.AwaitsBackup != "" {
		alloc = s.Alloc(alloc.Previous)
	}
	if alloc == nil {
		return nil
	}
	return alloc.Job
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
	var stable *workload.Job
	var volumes []string
	if alloc.JobIndex == latest.ModifyIndex {
		stable, volumes = tx.dataToKeep(alloc, previous, taken)
	}
	for _, b := range taken {
		switch {
		case b.Ended():
		case stable != nil && b.Update.JobIndex == stable.ModifyIndex:
			alloc.AwaitsBackup = b.Key.ID
		default:
			tx.endBackup(b, structs.BackupDeleting, "the update was given up")
		}
	}
	if stable == nil || alloc.AwaitsBackup != "" {
		return nil
	}
	b, err := tx.newBackup(BackupOrder{
		Key: structs.BackupKey{Namespace: alloc.Namespace, ID: workload.DerivedID(string(alloc.ID), tx.changes.Index)},
		Job: alloc.JobID, Group: alloc.GroupName, Index: alloc.Index, Spec: stable.ForManifest(), Volumes: volumes,
	})
	if err == nil {
		b.Update, alloc.AwaitsBackup = &structs.UpdateBackup{Version: stable.Version, JobIndex: stable.ModifyIndex}, b.Key.ID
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

// dataToKeep returns the stable version whose data has to be snapshotted before the allocation starts, with the volumes, or nil.
func (s *Snapshot) dataToKeep(alloc, previous *workload.Allocation, taken []*structs.Backup) (stable *workload.Job, volumes []string) {
	name := alloc.GroupName
	if !alloc.Group().Update.RevertData {
		return nil, nil
	}
	stable, last := s.StableJob(alloc.JobKey()), s.LastToRun(previous)
	if stable == nil || alloc.Job.Runs(stable, name) || alloc.Job.Runs(last, name) {
		return nil, nil
	}
	if slices.ContainsFunc(taken, func(b *structs.Backup) bool {
		// The volumes have what a revert has just put there, or a version that is not stable has had them since their snapshot.
		return b.Update.RevertIndex == alloc.JobIndex || b.Ended() && b.Update.JobIndex == stable.ModifyIndex && !stable.Runs(last, name)
	}) {
		return nil, nil
	}
	if volumes = writtenBy(stable, name, alloc.Index); len(volumes) > 0 {
		kept := writtenBy(alloc.Job, name, alloc.Index)
		volumes = slices.DeleteFunc(volumes, func(source string) bool { return !slices.Contains(kept, source) })
	}
	if len(volumes) == 0 {
		return nil, nil
	}
	return stable, volumes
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
	all := slices.Collect(tx.UpdateBackups(structs.JobKey{Namespace: good.Key.Namespace, ID: good.Manifest.JobID}))
	var versions []uint64
	for _, b := range all {
		versions = append(versions, b.Update.JobIndex)
	}
	slices.Sort(versions)
	versions = slices.Compact(versions)
	oldest := versions[max(0, len(versions)-versionsWithData)]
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
