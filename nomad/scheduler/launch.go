package scheduler

import (
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/calendar"
	"github.com/pannier-io/pannier/structs/workload"
)

// NextLaunch is zero unless the job is periodic, and has one to come.
func NextLaunch(snap *state.Snapshot, job *workload.Job) time.Time {
	if job.IsScheduled() && !job.Stop {
		if next := job.Periodic.Next(snap.LaunchedUntil(job)); next.Before(calendar.Never) {
			return next
		}
	}
	return time.Time{}
}

func (p *planner) planLaunch() {
	due := NextLaunch(p.snap, p.job)
	if due.IsZero() || !p.due(due) {
		return
	}
	p.plan.Launch = &state.ScheduledLaunch{Due: due}
	if !p.job.Periodic.ProhibitOverlap || CountChildren(p.snap, p.job).allDead() {
		p.plan.Launch.Eval = structs.EvalID(p.newID())
	}
	p.wakeAt(p.now) // to learn when the next is due
}

// Children counts a job's children by their status.
type Children struct{ Pending, Running, Dead int }

func (c Children) allDead() bool { return c.Pending+c.Running == 0 }

// CountChildren reads nothing unless the job is periodic or parameterized.
func CountChildren(snap *state.Snapshot, job *workload.Job) (counts Children) {
	if !job.IsParent() {
		return counts
	}
	for child := range snap.Children(job.Key()) {
		switch Summarize(snap, child).Status {
		case JobPending:
			counts.Pending++
		case JobRunning:
			counts.Running++
		case JobDead:
			counts.Dead++
		}
	}
	return counts
}
