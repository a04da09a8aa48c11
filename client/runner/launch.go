package runner

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/mounts"
	"github.com/pannier-io/pannier/structs/errs"
)

// launch starts one run. It prepares all that it can before it waits for the
// volumes, so that little is left to do when they come.
func (t *task) launch(ctx context.Context) (drivers.Task, error) {
	wanted, cancel := t.untilStopped(ctx)
	defer cancel()
	r := t.runner
	if err := cmp.Or(t.stopping.Err(), r.monitor.Await(wanted, func() bool { return t.allowed })); err != nil {
		return nil, err
	}
	// No process may exist that the next agent would not look for.
	if err := r.host.Store.Sync(); err != nil {
		return nil, err
	}
	expected, err := r.hold.Expected(wanted, t.waiting)
	for err == nil {
		var run drivers.Task
		if run, err = t.prepare(wanted, expected); err != nil {
			break
		}
		var mounted mounts.Paths
		var deadline drivers.BootTime
		if mounted, deadline, err = t.awaitGoAhead(wanted); err == nil && maps.Equal(mounted, expected) {
			if err = t.start(ctx, run, deadline); err == nil {
				return run, nil
			}
		}
		_ = t.destroy(ctx, run)
		expected = mounted
	}
	return nil, err
}

// start launches a run. If the task has to stop meanwhile, the launch gets no longer than a running task would.
func (t *task) start(ctx context.Context, run drivers.Task, deadline drivers.BootTime) error {
	launching, launched := context.WithCancel(ctx)
	var helper sync.WaitGroup
	defer helper.Wait()
	defer launched()
	helper.Go(func() {
		watch.Until(launching, t.stopping.Done(), watch.Never)
		watch.Sleep(launching, t.killTimeout())
		t.keepKilling(launching, run)
	})
	return run.Launch(ctx, deadline)
}

func (t *task) waiting(message string) { t.note(eventWaiting, message) }

func (t *task) prepare(ctx context.Context, paths mounts.Paths) (drivers.Task, error) {
	spec, err := t.spec(paths)
	if err != nil {
		return nil, err
	}
	return t.driver.Prepare(ctx, spec)
}

// awaitGoAhead waits for all that a prepared task still needs.
func (t *task) awaitGoAhead(ctx context.Context) (mounts.Paths, drivers.BootTime, error) {
	t.awaitPredecessors(ctx)
	if _, err := t.awaitLease(ctx); err != nil {
		return nil, 0, err
	}
	paths, err := t.runner.hold.Mounted(ctx, t.waiting)
	if err != nil {
		return nil, 0, err
	}
	// The deadline has moved during the wait, or passed.
	deadline, err := t.awaitLease(ctx)
	return paths, deadline, cmp.Or(err, t.stopping.Err())
}

func (t *task) awaitPredecessors(ctx context.Context) {
	for _, other := range t.runner.predecessors {
		if other.EndedAt().IsZero() {
			t.runner.queuePlugins()
			t.waiting(fmt.Sprintf("Waiting for allocation %s to stop", other.id.Short()))
			watch.Until(ctx, other.ended, watch.Never)
		}
	}
}

func invalid(format string, args ...any) error {
	return errs.Errorf(errs.Invalid, format, args...)
}
