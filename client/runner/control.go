package runner

import (
	"context"
	"errors"
	"slices"

	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const eventSignaling workload.TaskEventType = "Signaling"

// running returns the task of that name or, for "", all that run. It refuses if that is none.
func (r *Runner) running(name string) ([]*task, error) {
	if _, err := r.taskNamed(name); err != nil && name != "" {
		return nil, err
	}
	r.monitor.Lock()
	defer r.monitor.Unlock()
	tasks := slices.DeleteFunc(slices.Clone(r.tasks), func(t *task) bool { return name != "" && t.name != name || t.endRun == nil })
	if len(tasks) == 0 {
		return nil, errs.Errorf(errs.Conflict, "no such task of allocation %s is running", r.id.Short())
	}
	return tasks, nil
}

// Restart stops tasks as running picks them, and returns once they have exited. They start again on their mounts, at no cost in attempts.
func (r *Runner) Restart(ctx context.Context, name string) error {
	tasks, err := r.running(name)
	if err != nil {
		return err
	}
	restarts := map[*task]uint64{}
	r.monitor.Change(func() {
		for _, t := range tasks {
			restarts[t] = t.state.Restarts
			t.interruptLocked(eventRestartSignaled, "User requested task to restart", errRestart)
		}
	})
	return r.monitor.Await(ctx, func() bool {
		return !slices.ContainsFunc(tasks, func(t *task) bool { return t.state.Restarts == restarts[t] && !t.deadLocked() })
	})
}

// Signal sends one to tasks as running picks them.
func (r *Runner) Signal(ctx context.Context, name, signal string) error {
	tasks, err := r.running(name)
	for _, t := range tasks {
		t.note(eventSignaling, "Task being sent "+signal)
		err = errors.Join(err, taskHandle{t}.Signal(ctx, signal))
	}
	return err
}
