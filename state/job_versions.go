package state

import (
	"iter"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// keptVersions is how many that have been superseded a job keeps, besides the last stable one and those whose data is kept.
const keptVersions = 5

var pastJobs = &table[workload.Job]{
	id: pastJobTable, name: "past-jobs", since: 2,
	key: func(j *workload.Job) key { return jobKey(j.Key()).ordered(^j.ModifyIndex) },
}

// JobVersions lists those that are kept, the latest first.
func (s *Snapshot) JobVersions(k structs.JobKey) iter.Seq[*workload.Job] {
	return func(yield func(*workload.Job) bool) {
		if job := s.Job(k); job != nil && yield(job) {
			pastJobs.list(s, primary, jobKey(k))(yield)
		}
	}
}

// NeedJobVersion returns an errs.NotFound unless the version is kept.
func (s *Snapshot) NeedJobVersion(k structs.JobKey, version uint64) (*workload.Job, error) {
	if _, err := s.needJob(k); err != nil {
		return nil, err
	}
	if job := firstOf(filter(s.JobVersions(k), func(j *workload.Job) bool { return j.Version == version })); job != nil {
		return job, nil
	}
	return nil, errs.Errorf(errs.NotFound, "job %q has no version %d: see `job history`", k.ID, version)
}

// IsStable reports whether the version has proved itself.
func (s *Snapshot) IsStable(job *workload.Job) bool {
	d := s.DeploymentOf(job)
	return d != nil && d.Stable
}

// StableJob returns the last stable version, or nil.
func (s *Snapshot) StableJob(k structs.JobKey) *workload.Job {
	return firstOf(filter(s.JobVersions(k), s.IsStable))
}

// putVersion is the one way to replace a job, so that no version and no deployment is lost track of. old may be nil.
func (tx *txn) putVersion(job, old *workload.Job) {
	if job.Version, job.SubmittedAt = 0, tx.now; old != nil {
		job.Version = old.Version + 1
		tx.touchPlugins(old)
	}
	jobs.put(tx, job)
	if tx.touchPlugins(job); old == nil || tx.Format() < 2 {
		return
	}
	if d := tx.DeploymentOf(old); d.Active() {
		d = d.Editable()
		if d.Status, d.Reason = workload.DeploymentCancelled, "Cancelled due to newer version of job"; job.Stop {
			d.Reason = "Cancelled because job is stopped"
		}
		deployments.put(tx, d)
	}
	pastJobs.put(tx, old)
	tx.keepAwaitingData(job, old)
	stable, withData := tx.StableJob(job.Key()), slices.Collect(tx.UpdateBackups(job.Key()))
	for i, past := range slices.Collect(pastJobs.list(&tx.Snapshot, primary, jobKey(job.Key()))) {
		hasData := slices.ContainsFunc(withData, func(b *structs.Backup) bool { return b.Update.JobIndex == past.ModifyIndex })
		if i >= keptVersions && past != stable && !hasData {
			tx.forgetVersion(past)
		}
	}
}

func (tx *txn) forgetVersion(job *workload.Job) {
	if d := tx.DeploymentOf(job); d != nil {
		deployments.remove(tx, d)
	}
	pastJobs.remove(tx, job)
}

// MarkStable is an operator's word on whether a version may be reverted to.
type MarkStable struct {
	Job     structs.JobKey
	Version uint64
	Stable  bool
}

func (c *MarkStable) apply(tx *txn) error {
	job, err := tx.NeedJobVersion(c.Job, c.Version)
	if err != nil {
		return err
	}
	d := tx.DeploymentOf(job)
	if d == nil {
		return errs.Errorf(errs.Invalid, "version %d of job %q has had no deployment", c.Version, c.Job.ID)
	}
	d = d.Editable()
	d.Stable, d.Rejected = c.Stable, !c.Stable
	deployments.put(tx, d)
	return nil
}

func (s *Snapshot) runsOlderVersion(job *workload.Job) bool {
	return firstOf(filter(s.PresentAllocs(job.Key()), func(a *workload.Allocation) bool {
		return a.Live() && job.Group(a.GroupName) != nil && !job.Runs(a.Job, a.GroupName)
	})) != nil
}
