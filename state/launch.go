package state

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// A lastLaunch is the time up to which a periodic job's schedule has been followed. It outlasts the jobs that were launched.
type lastLaunch struct {
	Job structs.JobKey
	At  time.Time
}

var lastLaunches = &table[lastLaunch]{id: launchTable, name: "launches", since: 2, key: func(l *lastLaunch) key { return jobKey(l.Job) }}

// LaunchedUntil returns the time after which a periodic job's next launch is due.
func (s *Snapshot) LaunchedUntil(job *workload.Job) time.Time {
	if last := lastLaunches.get(s, jobKey(job.Key())); last != nil && last.At.After(job.SubmittedAt) {
		return last.At
	}
	return job.SubmittedAt
}

// Children lists the jobs that have come of a periodic or parameterized one.
func (s *Snapshot) Children(parent structs.JobKey) iter.Seq[*workload.Job] {
	return filter(s.Jobs(Page{Namespace: parent.Namespace, Prefix: parent.ID + "/"}), func(j *workload.Job) bool { return j.ParentID() == parent.ID })
}

// DispatchedWith returns the parent's job that has the token, or nil.
func (s *Snapshot) DispatchedWith(parent structs.JobKey, token string) *workload.Job {
	return jobs.first(s, "token", keyOf(parent.Namespace, parent.ID, token))
}

// ScheduledLaunch follows a periodic job's schedule past a time that has come.
type ScheduledLaunch struct {
	Due time.Time
	// Eval is empty if the launch is skipped.
	Eval structs.EvalID
}

func (l *ScheduledLaunch) apply(tx *txn, parent *workload.Job) error {
	if !tx.LaunchedUntil(parent).Before(l.Due) {
		return errs.Errorf(errs.Stale, "job %s has had that launch", parent.Key())
	}
	// All that were missed meanwhile are made up for by this one.
	lastLaunches.put(tx, &lastLaunch{parent.Key(), slices.MaxFunc([]time.Time{l.Due, tx.now}, time.Time.Compare)})
	if child := parent.Child(parent.PeriodicID(l.Due), nil); l.Eval != "" && tx.Job(child.Key()) == nil {
		tx.launch(child, l.Eval)
	}
	return nil
}

func (tx *txn) launch(child *workload.Job, eval structs.EvalID) {
	child.SubmittedAt = tx.now
	jobs.put(tx, child)
	evals.put(tx, child.NewEval(eval, workload.TriggerJobRegister))
}

// LaunchJob makes a job of a parameterized or periodic one. It changes nothing if the parent has a job with the dispatch's token.
type LaunchJob struct {
	Parent structs.JobKey
	ID     string
	// Dispatch is nil to force a periodic job's launch.
	Dispatch *workload.Launch
	// Priority is zero for the parent's.
	Priority int
	Eval     structs.EvalID
}

func (c *LaunchJob) apply(tx *txn) error {
	parent, err := tx.needJob(c.Parent)
	switch {
	case err != nil:
		return err
	case parent.Stop:
		return errs.Errorf(errs.Conflict, "job %q is stopped", parent.ID)
	case c.Dispatch == nil && !parent.IsScheduled():
		return errs.Errorf(errs.Invalid, "job %q is not periodic, or has to be dispatched first", parent.ID)
	case c.Dispatch == nil:
	case !parent.AwaitsDispatch():
		return errs.Errorf(errs.Invalid, "job %q is not parameterized", parent.ID)
	case tx.DispatchedWith(c.Parent, c.Dispatch.Token) != nil:
		return nil
	default:
		if err := parent.Parameterized.Admit(c.Dispatch); err != nil {
			return err
		}
	}
	child := parent.Child(c.ID, c.Dispatch)
	if child.Priority = cmp.Or(c.Priority, child.Priority); tx.Job(child.Key()) != nil {
		return errs.Errorf(errs.Conflict, "job %q has just been launched", c.ID)
	}
	tx.launch(child, c.Eval)
	return nil
}
