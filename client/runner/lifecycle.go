package runner

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/structs/workload"
)

// Run takes the allocation to its end, unless the context ends first. No task
// starts before the predecessors have ended.
func (r *Runner) Run(ctx context.Context, predecessors []*Runner) {
	if !r.EndedAt().IsZero() {
		// The last agent may have been killed before it had cleaned up.
		for _, t := range r.tasks {
			if err := t.destroyLeftovers(ctx); err != nil && ctx.Err() == nil {
				t.logger.Warn("cannot clean up after the task", "error", err)
			}
		}
		r.removeSecrets()
		return
	}
	if r.standby {
		r.standBy(ctx)
		return
	}
	r.predecessors = predecessors
	r.writeCopies()
	var helpers sync.WaitGroup
	defer helpers.Wait()

	// Every run is found, and an expired lease with it, before any is launched.
	r.host.Orphans.awaitStrays(ctx, r.id)
	for _, t := range r.tasks {
		t.adopt(ctx)
	}
	if ctx.Err() == nil {
		close(r.adopted)
	}
	r.monitor.Change(r.skipPrestartLocked)
	r.noticeReboot()
	helpers.Go(func() { r.awaitOrphans(ctx) })
	if r.restored {
		r.steps.resume()
	}
	endLoops := r.steps.startLoops(ctx)
	for _, t := range r.tasks {
		helpers.Go(func() { t.manage(ctx) })
		helpers.Go(func() { t.noteEnd(ctx) })
	}

	done := r.startTasks(ctx) == nil && r.stopTasks(ctx) == nil && r.runPoststop(ctx) == nil &&
		r.monitor.Await(ctx, func() bool { return !r.anyLocked(func(t *task) bool { return !t.closed }) }) == nil
	if endLoops(); !done {
		return
	}
	// Recorded only after its undo, the end is reached again if that is cut short.
	if r.steps.undo(ctx); ctx.Err() == nil {
		r.finish()
	}
}

// Tasks are picked by these.
func prestart(t *task) bool       { return t.lifecycle == workload.HookPrestart }
func mainTask(t *task) bool       { return t.lifecycle == "" }
func poststart(t *task) bool      { return t.lifecycle == workload.HookPoststart }
func poststop(t *task) bool       { return t.lifecycle == workload.HookPoststop }
func beforePoststop(t *task) bool { return !poststop(t) }
func leader(t *task) bool         { return t.leader }
func worker(t *task) bool         { return !t.sidecar && !poststop(t) }
func retiring(t *task) bool       { return t.needed && !t.deadLocked() }
func sidecar(t *task) bool        { return t.sidecar && !poststop(t) }
func stale(t *task) bool          { return t.stale && !t.deadLocked() }

// awaitOrphans lets tasks start once the node's orphans are adopted or gone. One may hold a port or a host volume.
func (r *Runner) awaitOrphans(ctx context.Context) {
	gone := r.host.Orphans.gone
	select {
	case <-gone:
	default:
		r.monitor.Change(func() {
			r.eachLocked(func(t *task) bool { return t.run == nil && !t.deadLocked() && !poststop(t) }, func(t *task) {
				t.noteLocked(hook.EventWaiting, "Waiting for tasks of which the node has lost its record to be adopted or stopped")
			})
		})
	}
	select {
	case <-gone:
		r.monitor.Change(func() { r.orphansGone = true })
	case <-r.ended:
	case <-ctx.Done():
	}
}

// overLocked reports whether the tasks have to stop.
func (r *Runner) overLocked() bool {
	// A task that is still needed lives on, and restarts, while its allocation retires.
	return r.state.Ending != "" && (r.state.Ending == endExpired || !r.anyLocked(retiring)) ||
		r.anyLocked((*task).failedLocked) || r.allLocked(worker, (*task).deadLocked) ||
		r.anyLocked(func(t *task) bool { return t.leader && t.deadLocked() })
}

// startTasks starts the tasks in their order, and returns nil when they have to stop.
func (r *Runner) startTasks(ctx context.Context) error {
	over := r.overLocked
	defer r.retireTasks(ctx)()
	r.runStartSteps(ctx, r.setUp, over, beforePoststop)
	if err := r.monitor.Await(ctx, func() bool { return r.orphansGone && !r.anyLocked(stale) || over() }); err != nil {
		return err
	}
	r.monitor.Change(r.recordBootLocked)
	for _, stage := range []func(*task) bool{prestart, mainTask, poststart} {
		if err := r.step(ctx, func() {
			if !over() {
				r.eachLocked(stage, (*task).allowLocked)
			}
		}, func() bool { return over() || r.allLocked(stage, (*task).upLocked) }); err != nil {
			return err
		}
	}
	started := func(t *task) bool { return t.started || t.deadLocked() }
	if err := r.monitor.Await(ctx, func() bool { return over() || r.allLocked(beforePoststop, started) }); err != nil {
		return err
	}
	r.runStartSteps(ctx, r.steps.afterStart, over, beforePoststop)
	return r.monitor.Await(ctx, over)
}

// stopTasks stops every task but the poststop ones.
func (r *Runner) stopTasks(ctx context.Context) error {
	var delay time.Duration
	r.monitor.Change(func() {
		if r.anyLocked((*task).runningLocked) {
			delay = r.alloc.Group().ShutdownDelay
		}
		r.eachLocked(func(t *task) bool { return t.run == nil && !poststop(t) }, (*task).stopLocked)
	})
	r.beforeStop(ctx)
	r.awaitDelay(ctx, delay)
	for _, stage := range stopOrder {
		if err := r.step(ctx, func() { r.eachLocked(stage, (*task).stopLocked) }, func() bool {
			// Nothing but haste bounds the stop of an abandoned allocation. At a lease's end, the supervisors do.
			return r.state.Ending == endAbandoned || r.allLocked(stage, (*task).deadLocked)
		}); err != nil {
			return err
		}
	}
	return r.monitor.Await(ctx, func() bool { return r.allLocked(beforePoststop, (*task).deadLocked) })
}

// step makes a change and waits for its effect, unless the agent is stopping.
func (r *Runner) step(ctx context.Context, change func(), effect func() bool) error {
	if ctx.Err() == nil {
		r.monitor.Change(change)
	}
	return r.monitor.Await(ctx, effect)
}

// awaitDelay waits out a shutdown delay, which a sudden end cuts short.
func (r *Runner) awaitDelay(ctx context.Context, delay time.Duration) {
	if delay > 0 {
		watch.Until(ctx, r.sudden.Done(), time.Now().Add(delay))
	}
}

// runPoststop runs the poststop tasks if there is anything to clean up after,
// and the allocation still has the right to what it holds.
func (r *Runner) runPoststop(ctx context.Context) error {
	barred := func() bool {
		return r.state.Ending == endExpired || r.state.Ending == endAbandoned && r.revocable() ||
			!r.anyLocked(func(t *task) bool { return !t.state.StartedAt.IsZero() })
	}
	done := func() bool { return r.allLocked(poststop, (*task).deadLocked) }
	if err := r.monitor.Await(ctx, func() bool { return r.orphansGone || barred() || done() }); err != nil {
		return err
	}
	over := func() bool { return barred() || done() }
	var setUp bool
	select {
	case <-r.isSetUp:
		setUp = true
	default: // the agent found the allocation ending
		setUp = r.runStartSteps(ctx, r.setUp, over, poststop)
	}
	defer r.limitPoststop(ctx)()
	if err := r.step(ctx, func() {
		if setUp && !barred() {
			r.eachLocked(poststop, (*task).allowLocked)
		}
	}, func() bool { return !setUp || over() }); err != nil {
		return err
	}
	return r.step(ctx, func() { r.eachLocked(poststop, (*task).stopLocked) }, done)
}

// limitPoststop gives each poststop task no longer than its kill timeout to do its work, once
// the allocation is overdue. The function that it returns lifts the limit.
func (r *Runner) limitPoststop(ctx context.Context) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	var waits sync.WaitGroup
	for _, t := range r.tasks {
		if !poststop(t) {
			continue
		}
		limit := time.Now().Add(t.killTimeout())
		waits.Go(func() {
			_ = r.monitor.Await(ctx, func() bool { return r.alloc.Overdue }) // its only error is the context's
			if watch.Sleep(ctx, time.Until(limit)); ctx.Err() == nil {
				t.note(eventKilling, "The deadline of the node's drain has passed")
				t.stop()
			}
		})
	}
	return func() { cancel(); waits.Wait() }
}

// finish closes the hooks, and tells the servers once the end is on disk.
func (r *Runner) finish() {
	r.steps.close()
	r.monitor.Lock()
	final := r.state
	final.Final, final.Description = r.outcomeLocked()
	final.EndedAt = time.Now()
	stateTable.Put(r.host.Store, string(r.id), &final)
	r.monitor.Unlock()
	if err := r.host.Store.Sync(); err != nil {
		r.logger.Error("cannot record the end of the allocation", "error", err)
	}
	urgent := !r.reportFollows()
	r.monitor.Change(func() {
		r.state = final
		r.publishLocked(urgent)
	})
	close(r.ended)
	r.logger.Info("allocation ended", "status", final.Final)
	r.removeSecrets()
}

func (r *Runner) anyLocked(is func(*task) bool) bool { return slices.ContainsFunc(r.tasks, is) }

func (r *Runner) allLocked(picked, is func(*task) bool) bool {
	return !r.anyLocked(func(t *task) bool { return picked(t) && !is(t) })
}

func (r *Runner) eachLocked(picked func(*task) bool, do func(*task)) {
	for _, t := range r.tasks {
		if picked(t) {
			do(t)
		}
	}
}
