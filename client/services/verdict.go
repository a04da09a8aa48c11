package services

import (
	"cmp"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// A service that is coming up is asked this often, whatever its interval, for so long. Only a success counts then.
const eagerEvery, eagerFor = 250 * time.Millisecond, 2 * time.Minute

// A verdict is what a check's results so far come to.
type verdict struct {
	// status is empty until a check that an earlier agent ran has run again.
	status structs.CheckStatus
	// since is when its task last started, and counted when the last result that counted began.
	since, counted time.Time
	// These count results in a row. unhealthy leaves out those within the grace.
	successes, failures, unhealthy int
	// cameUp is true once it has passed since its task started.
	cameUp bool
}

func newVerdict(c workload.Check, adopted bool, now time.Time) verdict {
	if adopted {
		return verdict{since: now}
	}
	return verdict{status: cmp.Or(c.InitialStatus, structs.CheckCritical), since: now}
}

func (v verdict) nextRun(c workload.Check, now time.Time) time.Time {
	if v.counted.IsZero() {
		return now
	}
	due, eager := v.counted.Add(c.Interval), now.Add(eagerEvery)
	if !v.cameUp && c.SuccessBeforePassing <= 1 && now.Sub(v.since) < eagerFor && eager.Before(due) {
		return eager
	}
	return due
}

// after adds the result of a run that began at the time.
func (v verdict) after(c workload.Check, result structs.CheckStatus, began time.Time) verdict {
	if result == structs.CheckCritical && !v.counted.IsZero() && began.Before(v.counted.Add(c.Interval)) {
		return v
	}
	if v.counted, v.status = began, cmp.Or(v.status, result); result == structs.CheckCritical {
		v.successes, v.failures = 0, v.failures+1
	} else {
		v.successes, v.failures, v.cameUp = v.successes+1, 0, true
	}
	switch {
	case v.successes > 0 && v.successes >= c.SuccessBeforePassing:
		v.status = result
	case v.failures > 0 && v.failures >= c.FailuresBeforeCritical:
		v.status = structs.CheckCritical
	case c.FailuresBeforeWarning > 0 && v.failures >= c.FailuresBeforeWarning:
		v.status = v.status.Worse(structs.CheckWarning)
	}
	if v.unhealthy++; v.status == structs.CheckPassing || v.status == structs.CheckWarning && c.Restart.IgnoreWarnings || began.Sub(v.since) < c.Restart.Grace {
		v.unhealthy = 0
	}
	return v
}

func (v verdict) callsForRestart(c workload.Check) bool {
	return c.Restart.Limit > 0 && v.unhealthy >= c.Restart.Limit
}

// restarted gives a task that has started again its grace.
func (v verdict) restarted(now time.Time) verdict {
	v.since, v.unhealthy, v.cameUp = now, 0, false
	return v
}
