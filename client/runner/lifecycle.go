package runner

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/structs/workload"
)

// Run takes the allocation to its end, unless the context ends first. No task
// starts before the predecessors have ended.
func (r *Runner) Run(ctx context.Context, predecessors []*Runner) {
	if r.hold == nil {
		// The last agent may have been killed before it had tidied up.
		for _, t := range r.tasks {
			if err := t.destroyLeftovers(ctx); err != nil && ctx.Err() == nil {
				t.logger.Warn("cannot clean up after the task", "error", err)
			}
		}
		return
	}
	r.predecessors = predecessors
	r.copyForPlugins()
	var helpers sync.WaitGroup
	defer helpers.Wait()

	// Every run is found, and an expired lease with it, before any is launched.
	r.host.Orphans.awaitStrays(ctx, r.id)
	for _, t := range r.tasks {
		t.adopt(ctx)
	}
	r.monitor.Change(r.skipPrestartLocked)
	helpers.Go(func() { r.awaitOrphans(ctx) })
	leased, endLease := context.WithCancel(ctx)
	defer endLease()
	if r.leaseLength > 0 {
		helpers.Go(func() { r.keepLease(leased) })
	}
	for _, t := range r.tasks {
		helpers.Go(func() { t.live(ctx) })
		helpers.Go(func() { t.noteEnd(ctx) })
	}

	if r.bringUp(ctx) == nil && r.bringDown(ctx) == nil && r.runPoststop(ctx) == nil {
		endLease()
		r.finish()
	}
}

// Tasks are picked by these.
func prestart(t *task) bool  { return t.hook == workload.HookPrestart }
func mainTask(t *task) bool  { return t.hook == "" }
func poststart(t *task) bool { return t.hook == workload.HookPoststart }
func poststop(t *task) bool  { return t.hook == workload.HookPoststop }
func leader(t *task) bool    { return t.leader }
func worker(t *task) bool    { return !t.sidecar && !poststop(t) }
func retiring(t *task) bool  { return t.needed && !t.deadLocked() }
func sidecar(t *task) bool   { return t.sidecar && !poststop(t) }

// awaitOrphans lets tasks start once the node's orphans are adopted or gone. One may hold a port or a host volume.
func (r *Runner) awaitOrphans(ctx context.Context) {
	gone := r.host.Orphans.gone
	select {
	case <-gone:
	default:
		r.monitor.Change(func() {
			r.eachLocked(func(t *task) bool { return t.run == nil && !t.deadLocked() && !poststop(t) }, func(t *task) {
				t.noteLocked(eventWaiting, "Waiting for tasks of which the node has lost its record to be adopted or stopped")
			})
		})
	}
	select {
	case <-gone:
		r.monitor.Change(func() { r.cleared = true })
	case <-r.ended:
	case <-ctx.Done():
	}
}

// bringUp starts the tasks in their order, and returns nil when they have to stop.
func (r *Runner) bringUp(ctx context.Context) error {
	over := func() bool {
		// A plugin that is still needed lives on, and restarts, while its allocation retires.
		return r.state.Ending != "" && (r.state.Ending == endExpired || !r.anyLocked(retiring)) ||
			r.anyLocked((*task).failedLocked) || r.allLocked(worker, (*task).deadLocked) ||
			r.anyLocked(func(t *task) bool { return t.leader && t.deadLocked() })
	}
	defer r.retirePlugins(ctx)()
	if err := r.monitor.Await(ctx, func() bool { return r.cleared || over() }); err != nil {
		return err
	}
	for _, stage := range []func(*task) bool{prestart, mainTask, poststart} {
		if err := r.step(ctx, func() {
			if !over() {
				r.eachLocked(stage, (*task).allowLocked)
			}
		}, func() bool { return over() || r.allLocked(stage, (*task).upLocked) }); err != nil {
			return err
		}
	}
	return r.monitor.Await(ctx, over)
}

// bringDown stops every task but the poststop ones.
func (r *Runner) bringDown(ctx context.Context) error {
	var delay time.Duration
	r.monitor.Change(func() {
		if r.anyLocked((*task).runningLocked) {
			delay = r.alloc.Group().ShutdownDelay
		}
		r.eachLocked(func(t *task) bool { return t.run == nil && !poststop(t) }, (*task).stopLocked)
	})
	r.linger(ctx, delay)
	for _, stage := range []func(*task) bool{leader, worker, sidecar} {
		if err := r.step(ctx, func() { r.eachLocked(stage, (*task).stopLocked) }, func() bool {
			return r.state.Ending.sudden() || r.allLocked(stage, (*task).deadLocked)
		}); err != nil {
			return err
		}
	}
	return r.monitor.Await(ctx, func() bool { return r.allLocked(func(t *task) bool { return !poststop(t) }, (*task).deadLocked) })
}

// step makes a change and waits for its effect, unless the agent is stopping.
func (r *Runner) step(ctx context.Context, change func(), effect func() bool) error {
	if ctx.Err() == nil {
		r.monitor.Change(change)
	}
	return r.monitor.Await(ctx, effect)
}

// linger waits out a shutdown delay, which a sudden end cuts short.
func (r *Runner) linger(ctx context.Context, delay time.Duration) {
	if delay > 0 {
		ctx, cancel := context.WithTimeout(ctx, delay)
		defer cancel()
		_ = r.monitor.Await(ctx, func() bool { return r.state.Ending.sudden() })
	}
}

// runPoststop runs the poststop tasks if there is anything to clean up after,
// and the allocation still has the right to its volumes.
func (r *Runner) runPoststop(ctx context.Context) error {
	barred := func() bool {
		return r.state.Ending == endExpired || r.state.Ending == endAbandoned && (!r.hold.Empty() || r.leaseLength > 0) ||
			!r.anyLocked(func(t *task) bool { return !t.state.StartedAt.IsZero() })
	}
	done := func() bool { return r.allLocked(poststop, (*task).deadLocked) }
	if err := r.monitor.Await(ctx, func() bool { return r.cleared || barred() || done() }); err != nil {
		return err
	}
	if err := r.step(ctx, func() {
		if !barred() {
			r.eachLocked(poststop, (*task).allowLocked)
		}
	}, func() bool { return barred() || done() }); err != nil {
		return err
	}
	return r.step(ctx, func() { r.eachLocked(poststop, (*task).stopLocked) }, done)
}

// finish lets the volumes go, and tells the servers once the end is on disk.
func (r *Runner) finish() {
	r.hold.Release()
	r.monitor.Lock()
	final := r.state
	final.Final, final.Description = r.outcomeLocked()
	final.EndedAt = time.Now()
	stateTable.Put(r.host.Store, string(r.id), &final)
	r.monitor.Unlock()
	if err := r.host.Store.Sync(); err != nil {
		r.logger.Error("cannot record the end of the allocation", "error", err)
	}
	// Word of an unmount is what the servers wait for, and takes this along.
	urgent := !r.hold.Unmounting()
	r.monitor.Change(func() {
		r.state = final
		r.publishLocked(urgent)
	})
	close(r.ended)
	r.logger.Info("allocation ended", "status", final.Final)
	for _, t := range r.tasks {
		if err := allocdir.Remove(r.dir.Task(t.name).Secrets); err != nil {
			t.logger.Warn("cannot remove the task's secrets", "error", err)
		}
	}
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
