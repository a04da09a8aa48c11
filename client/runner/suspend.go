package runner

import (
	"context"
	"slices"
	"time"
)

// Suspend stops the tasks in their order, and starts none again. The allocation does not
// end, so the next agent starts them, at no cost in attempts. It returns nil once no process is left.
func (r *Runner) Suspend(ctx context.Context) error {
	var delay time.Duration
	r.monitor.Change(func() {
		r.suspended = true
		if r.anyLocked((*task).runningLocked) {
			delay = r.alloc.Group().ShutdownDelay
		}
	})
	r.awaitDelay(ctx, delay)
	for _, stage := range append(slices.Clone(stopOrder), poststop) {
		if err := r.monitor.Await(ctx, func() bool {
			// A task that was being launched or adopted is met on a later look.
			r.eachLocked(stage, func(t *task) { t.interruptLocked(eventKilling, "The machine is going down", errRestart) })
			return r.allLocked(stage, (*task).idleLocked)
		}); err != nil {
			return err
		}
	}
	return nil
}

func (t *task) idleLocked() bool { return t.run == nil && !t.launching && !t.runningLocked() }

// beginLaunch returns nil once the task counts as being launched, which no suspended one does.
func (t *task) beginLaunch(ctx context.Context) error {
	return t.runner.monitor.Await(ctx, func() bool {
		t.launching = !t.runner.suspended
		return t.launching
	})
}

// AwaitEnding returns nil once the allocation has ended, or has a reason to.
func (r *Runner) AwaitEnding(ctx context.Context) error {
	return r.monitor.Await(ctx, r.endingLocked)
}

// Ending reports whether AwaitEnding would return at once.
func (r *Runner) Ending() bool {
	r.monitor.Lock()
	defer r.monitor.Unlock()
	return r.endingLocked()
}

func (r *Runner) endingLocked() bool { return r.state.Ending != "" || r.state.Final != "" }

// StopTime is the longest that the delays and kill timeouts of the allocation's tasks can add up to.
func (r *Runner) StopTime() time.Duration {
	group := r.Alloc().Group()
	total := group.ShutdownDelay
	for _, config := range group.Tasks {
		// Its hooks have as long before the kill signal as it has after.
		total += config.ShutdownDelay + 2*r.host.killTimeout(config)
	}
	return total
}
