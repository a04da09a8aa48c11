package runner

import (
	"errors"
	"fmt"
	"time"

	"github.com/pannier-io/pannier/structs/workload"
)

// restartWindow counts the restarts of one interval.
type restartWindow struct {
	Since time.Time
	Used  int
}

// next uses up an attempt. It returns the wait before the restart, or an error if the task has failed for good.
func (w *restartWindow) next(policy workload.RestartPolicy, now time.Time) (time.Duration, error) {
	if !now.Before(w.Since.Add(policy.Interval)) {
		*w = restartWindow{Since: now}
	}
	w.Used++
	switch {
	case w.Used <= policy.Attempts:
		return policy.Delay, nil
	case policy.Mode == workload.RestartDelay:
		return max(policy.Delay, w.Since.Add(policy.Interval).Sub(now)), nil
	case policy.Attempts == 0:
		return 0, errors.New("its policy allows no restarts")
	}
	return 0, fmt.Errorf("it has used its %d restart attempts in %s, and the mode is %q", policy.Attempts, policy.Interval, policy.Mode)
}
