package runner

import (
	"context"
	"errors"

	"github.com/pannier-io/pannier/client/drivers"
)

// EachRun calls use for each task's present run, once those of earlier agents have been found.
// A run that is over, or whose lease is, counts as a success.
func (r *Runner) EachRun(ctx context.Context, use func(drivers.Task) error) (failures error) {
	select {
	case <-r.adopted:
	case <-r.ended:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
	for _, t := range r.tasks {
		// A task that is being launched may be running already.
		if err := r.monitor.Await(ctx, func() bool { return !t.launching }); err != nil {
			failures = errors.Join(failures, err)
		}
		if err := t.withRun(use); !errors.Is(err, drivers.ErrNotRunning) && !errors.Is(err, drivers.ErrLeaseExpired) {
			failures = errors.Join(failures, err)
		}
	}
	return failures
}
