package scheduler

import (
	"slices"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	// keptReschedules is how many records an unlimited policy keeps. The delay needs only the last two.
	keptReschedules = 5
	// longestDelay caps a growing delay whose policy sets no max_delay.
	longestDelay = 24 * time.Hour
)

// systemPolicy puts a failed system allocation back on its node. Such a job
// has no policy of its own, and the node's volumes may depend on it.
var systemPolicy = workload.ReschedulePolicy{
	Unlimited: true, Delay: 5 * time.Second, MaxDelay: 5 * time.Minute, DelayFunction: workload.DelayExponential,
}

// A replacement says whether and when an empty slot is filled.
type replacement struct {
	// closed is true if it never is: the work is done, or the attempts are used up.
	closed bool
	// due is zero unless the last allocation failed. The slot is then filled at that time, after delay.
	due   time.Time
	delay time.Duration
}

// replacementOf judges a slot by its last allocation, which is nil or no longer live.
func replacementOf(job *workload.Job, last *workload.Allocation) replacement {
	switch {
	case last == nil, last.Stopped, last.Status == workload.AllocLost, !current(job, last):
		return replacement{}
	case last.Status == workload.AllocComplete && job.Type.Finishes():
		return replacement{closed: true}
	case last.MoveWanted:
		return replacement{}
	}
	if outOfAttempts(last) {
		return replacement{closed: true}
	}
	delay := nextDelay(reschedulePolicy(last), last)
	return replacement{due: last.EndedAt.Add(delay), delay: delay}
}

// outOfAttempts reports whether the allocation has failed, and its policy allows no replacement.
func outOfAttempts(last *workload.Allocation) bool {
	failed := last.Status == workload.AllocFailed || last.Status == workload.AllocComplete && !last.Job.Type.Finishes()
	policy := reschedulePolicy(last)
	return failed && !policy.Unlimited && len(recentReschedules(policy, last)) >= policy.Attempts
}

// GivenUp returns the job's failed allocations that are replaced only if an operator asks.
func GivenUp(snap *state.Snapshot, job *workload.Job) (ids []structs.AllocID) {
	allocs := newJobAllocs(snap, job.Key())
	for _, alloc := range allocs.all {
		if allocs.isCurrent(job, alloc) && outOfAttempts(alloc) && replacementOf(job, alloc).closed {
			ids = append(ids, alloc.ID)
		}
	}
	return ids
}

func reschedulePolicy(alloc *workload.Allocation) workload.ReschedulePolicy {
	if alloc.Job.Type == workload.JobSystem {
		return systemPolicy
	}
	return alloc.Group().Reschedule
}

// recentReschedules returns the records that still count when the allocation fails.
func recentReschedules(policy workload.ReschedulePolicy, failed *workload.Allocation) []workload.Reschedule {
	records := failed.Reschedules
	if policy.Unlimited {
		return records[max(0, len(records)-keptReschedules+1):]
	}
	for len(records) > 0 && failed.EndedAt.Sub(records[0].At) > policy.Interval {
		records = records[1:]
	}
	return records
}

func nextDelay(policy workload.ReschedulePolicy, failed *workload.Allocation) time.Duration {
	records, ceiling := failed.Reschedules, policy.MaxDelay
	if ceiling == 0 {
		ceiling = longestDelay
	}
	last := len(records) - 1
	// An allocation that outlasted the longest delay starts the series afresh.
	if last < 0 || policy.DelayFunction == workload.DelayConstant || failed.EndedAt.Sub(records[last].At) > ceiling {
		return policy.Delay
	}
	delay := 2 * records[last].Delay
	if policy.DelayFunction == workload.DelayFibonacci {
		delay = records[last].Delay
		if last > 0 && records[last-1].Delay <= delay {
			delay += records[last-1].Delay
		}
	}
	return max(min(delay, ceiling), policy.Delay)
}

// reschedules returns the records that the successor of last, which may be nil, starts with.
func (v replacement) reschedules(job *workload.Job, last *workload.Allocation, now time.Time) []workload.Reschedule {
	switch {
	case last == nil, !current(job, last), last.MoveWanted && outOfAttempts(last):
		return nil
	case v.due.IsZero():
		return last.Reschedules
	}
	record := workload.Reschedule{At: now, Delay: v.delay, Alloc: last.ID, Node: last.Node}
	return slices.Concat(recentReschedules(reschedulePolicy(last), last), []workload.Reschedule{record})
}
