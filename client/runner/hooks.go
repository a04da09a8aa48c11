package runner

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/taskenv"
)

// makeHooks is the last step in building a runner, as a hook may call back at once.
func (r *Runner) makeHooks() {
	for _, h := range r.host.Hooks {
		if r.standby && !h.Early {
			continue
		}
		steps := h.Alloc(allocHandle{r})
		r.hooks, r.steps.hooks = append(r.hooks, steps), append(r.steps.hooks, steps.Steps)
		if steps.Task == nil {
			continue
		}
		for _, t := range r.tasks {
			own := steps.Task(taskHandle{t})
			t.hooks, t.steps.hooks = append(t.hooks, own), append(t.steps.hooks, own.Steps)
		}
	}
	r.monitor.Change(func() {
		r.eachLocked((*task).retires, func(t *task) { t.needed = true })
	})
}

// runStartSteps runs one of the allocation's start steps until it is moot, and fails the
// tasks that are picked if it fails. It reports whether the step was completed.
func (r *Runner) runStartSteps(ctx context.Context, step func(context.Context) error, moot func() bool, picked func(*task) bool) bool {
	r.monitor.Lock()
	skip := moot()
	r.monitor.Unlock()
	if skip {
		return false
	}
	wanted, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() { _ = r.monitor.Await(wanted, moot); cancel() })
	err := step(wanted)
	if err != nil && wanted.Err() == nil {
		r.logger.Warn("cannot set up the allocation", "error", err)
		r.monitor.Change(func() {
			r.eachLocked(func(t *task) bool { return picked(t) && !t.deadLocked() }, func(t *task) {
				t.state.Failed = true
				t.noteLocked(eventSetupFailure, err.Error())
			})
		})
	}
	return err == nil
}

// setUp runs the allocation's BeforeStart steps.
func (r *Runner) setUp(ctx context.Context) error {
	if slices.ContainsFunc(r.hooks, func(h hook.AllocSteps) bool { return h.BeforeStart != nil }) {
		// Nothing may be made that the next agent would not undo.
		if err := r.host.Store.Sync(); err != nil {
			return err
		}
	}
	err := r.steps.beforeStart(ctx)
	if err == nil {
		close(r.isSetUp)
	}
	return err
}

// patience returns the context of BeforeStop steps, which stand between a stop and the kill signal.
func (r *Runner) patience(running context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	limited, cancelLimit := context.WithTimeout(running, limit)
	ctx, cancel := untilEither(limited, r.sudden)
	return ctx, func() { cancel(); cancelLimit() }
}

// beforeStop runs the allocation's BeforeStop steps, which may wait as long as a task runs and the longest kill timeout allows.
func (r *Runner) beforeStop(agent context.Context) {
	var limit time.Duration
	for _, t := range r.tasks {
		limit = max(limit, t.killTimeout())
	}
	patience, cancel := r.patience(agent, limit)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() {
		_ = r.monitor.Await(patience, func() bool { return !r.anyLocked((*task).runningLocked) })
		cancel()
	})
	r.steps.beforeStop(agent, patience)
}

func (r *Runner) withRecalled(facts taskenv.Facts) taskenv.Facts {
	for _, h := range r.hooks {
		if h.Recall != nil {
			h.Recall(&facts)
		}
	}
	return facts
}

func (r *Runner) revocable() bool {
	return slices.ContainsFunc(r.hooks, func(h hook.AllocSteps) bool { return h.Revocable })
}

func (r *Runner) reportFollows() bool {
	return slices.ContainsFunc(r.hooks, func(h hook.AllocSteps) bool { return h.ReportFollows != nil && h.ReportFollows() })
}

func (r *Runner) announceQueued() {
	for _, t := range r.tasks {
		for _, h := range t.hooks {
			if h.Queued != nil {
				h.Queued()
			}
		}
	}
}

// excused asks the hooks about an end that would otherwise use a restart attempt.
func (t *task) excused(ctx context.Context, end outcome) bool {
	t.runner.monitor.Lock()
	finished := end.exit != nil && end.exit.Successful() && end.err == nil && t.runsOnceLocked()
	t.runner.monitor.Unlock()
	if finished || errors.Is(end.err, errRestart) || t.stopping.Err() != nil || ctx.Err() != nil {
		return false
	}
	return slices.ContainsFunc(t.hooks, func(h hook.TaskSteps) bool { return h.Excuse != nil && h.Excuse(ctx) })
}

// retires reports whether the task may be needed after its allocation has been told to stop.
func (t *task) retires() bool {
	return slices.ContainsFunc(t.hooks, func(h hook.TaskSteps) bool { return h.Retire != nil })
}

// retireTasks waits for a reason to stop, and then for the hooks to be able to do
// without each task. The function that it returns ends the wait.
func (r *Runner) retireTasks(ctx context.Context) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	var waits sync.WaitGroup
	for _, t := range r.tasks {
		if !t.retires() {
			continue
		}
		waits.Go(func() {
			if r.monitor.Await(ctx, func() bool { return r.state.Ending != "" }) != nil {
				return
			}
			for _, h := range slices.Backward(t.hooks) {
				if h.Retire != nil {
					h.Retire(ctx)
				}
			}
			r.monitor.Change(func() { t.needed = ctx.Err() != nil })
		})
	}
	return func() { cancel(); waits.Wait() }
}
