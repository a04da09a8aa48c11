package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/structs/workload"
)

// adopt finds the run that an earlier agent launched. Until it knows, a process may be writing to a volume, so it never gives up.
func (t *task) adopt(ctx context.Context) {
	for t.runner.restored && ctx.Err() == nil {
		run, err := t.find(ctx)
		if err == nil {
			t.runner.monitor.Change(func() {
				if t.run = run; run == nil && t.runningLocked() {
					t.state.Phase = workload.TaskPending
				}
			})
			return
		}
		t.logger.Error("cannot tell whether the task still runs", "error", err)
		t.note(hook.EventWaiting, "Cannot tell whether the task still runs: "+err.Error())
		watch.Sleep(ctx, 10*driverRetry)
	}
}

// find returns the run in the task's state folder, or nil.
func (t *task) find(ctx context.Context) (drivers.Task, error) {
	if t.driver == nil {
		t.runner.monitor.Lock()
		defer t.runner.monitor.Unlock()
		if t.runningLocked() {
			return nil, fmt.Errorf("the agent no longer offers driver %q; turn it on again", t.configLocked().Driver)
		}
		return nil, nil
	}
	run, err := t.driver.Adopt(ctx, t.stateDir())
	if errors.Is(err, drivers.ErrNoTask) {
		return nil, nil
	}
	return run, err
}

func (t *task) destroyLeftovers(ctx context.Context) error {
	run, err := t.find(ctx)
	if run == nil {
		return err
	}
	return run.Destroy(ctx)
}
