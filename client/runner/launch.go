package runner

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/internal/watch"
)

// launch starts one run. It prepares all that it can before the last waits, such as
// that for the volumes, so that little is left to do when they end.
func (t *task) launch(ctx context.Context) (drivers.Task, error) {
	wanted, cancel := untilEither(ctx, t.stopping)
	defer cancel()
	r := t.runner
	if err := r.monitor.Await(wanted, func() bool { return t.allowed && !r.suspended }); err != nil {
		return nil, err
	}
	defer func() { t.fetched = false }()
	// No process may exist that the next agent would not look for.
	if err := r.host.Store.Sync(); err != nil {
		return nil, err
	}
	for {
		plan, err := t.plan(wanted, nil)
		if err != nil {
			return nil, err
		}
		plan.Spec.Fetched = t.fetched
		run, err := t.driver.Prepare(wanted, plan.Spec)
		if err != nil {
			return nil, err
		}
		if err = t.awaitReady(wanted); err == nil {
			if err = t.start(ctx, run, plan); err == nil {
				return run, nil
			}
		}
		_ = t.destroy(ctx, run)
		if !errors.Is(err, hook.ErrPlanOutdated) {
			return nil, err
		}
		t.steps.undo(ctx)
	}
}

// start launches a run. If the task has to stop meanwhile, the launch gets no longer than a running task would.
func (t *task) start(ctx context.Context, run drivers.Task, plan *hook.Plan) error {
	launching, launched := context.WithCancel(ctx)
	var helper sync.WaitGroup
	defer helper.Wait()
	defer launched()
	helper.Go(func() {
		watch.Until(launching, t.stopping.Done(), watch.Never)
		watch.Sleep(launching, t.killTimeout())
		t.keepKilling(launching, run)
	})
	var deadline drivers.BootTime
	if plan.Deadline != nil {
		deadline = plan.Deadline()
	}
	return run.Launch(ctx, deadline)
}

// awaitReady waits for all that a prepared task still needs.
func (t *task) awaitReady(ctx context.Context) error {
	t.awaitPredecessors(ctx)
	if err := t.steps.beforeStart(ctx); err != nil {
		return err
	}
	if t.runner.ending() == endExpired {
		return drivers.ErrLeaseExpired
	}
	if err := t.stopping.Err(); err != nil {
		return err
	}
	return t.beginLaunch(ctx)
}

func (t *task) awaitPredecessors(ctx context.Context) {
	for _, other := range t.runner.predecessors {
		if other.EndedAt().IsZero() {
			t.runner.announceQueued()
			t.note(hook.EventWaiting, fmt.Sprintf("Waiting for allocation %s to stop", other.id.Short()))
			watch.Until(ctx, other.ended, watch.Never)
		}
	}
}
