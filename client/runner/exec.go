package runner

import (
	"context"
	"fmt"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/structs/errs"
)

// Exec runs a command inside a running task, as drivers.Task describes. An unknown task is an errs.NotFound.
func (r *Runner) Exec(ctx context.Context, task string, spec drivers.ExecSpec) (exitCode int, err error) {
	t, err := r.taskNamed(task)
	if err != nil {
		return 0, err
	}
	err = t.withRun(func(run drivers.Task) (err error) {
		exitCode, err = run.Exec(ctx, spec)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("task %q: %w", task, err)
	}
	return exitCode, nil
}

func (r *Runner) taskNamed(name string) (*task, error) {
	for _, t := range r.tasks {
		if t.name == name {
			return t, nil
		}
	}
	return nil, errs.Errorf(errs.NotFound, "allocation %s has no task %.140q", r.id.Short(), name)
}
