package pause

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// taskPatience is how long a task that is starting, or a supervisor that is to thaw one, is waited for.
	taskPatience = 5 * time.Second
	retryPause   = 100 * time.Millisecond
)

// serve is the allocation's loop.
func (a *allocation) serve(ctx context.Context) {
	var p *pause
	for a.monitor.Await(ctx, func() bool { p = a.open; return p != nil }) == nil {
		reply := a.holdStill(ctx, p)
		var owesAfter bool
		a.monitor.Change(func() { p.freezing, p.thawed, owesAfter = false, new(reply), a.record.Owed == p.ID })
		if owesAfter {
			if err := a.runAfter(ctx, p.After); err != nil {
				reply.AfterError = errs.Shorten(err.Error(), errs.MaxMessage)
			}
		}
		if ctx.Err() != nil {
			return // the next agent runs After, if any task is left
		}
		if !reply.Held || reply.AfterError != "" {
			a.handle.Logger().Warn("a pause went wrong", "pause", p.ID, "broken", reply.Broken, "after", reply.AfterError)
		}
		a.monitor.Change(func() {
			a.open, a.record.Owed, a.record.After = nil, "", nil
			a.rememberLocked(p.ID, reply)
		})
	}
}

// holdStill takes the pause as far as the thaw.
func (a *allocation) holdStill(agent context.Context, p *pause) (reply wire.ResumeReply) {
	defer p.end(nil)
	defer context.AfterFunc(agent, func() { p.end(errAgentRestarted) })()
	var err error
	if p.restored {
		runs, _ := pausers(a.liveTasks())
		_, err = thaw(p, runs), errAgentRestarted
	} else if err = a.prepare(p); err == nil {
		reply.Frozen, err = a.hold(p)
	} else {
		err = cmp.Or(context.Cause(p.ctx), err)
	}
	if reply.Held = err == nil; err != nil {
		reply.Broken = errs.Shorten(err.Error(), errs.MaxMessage)
	}
	return reply
}

// prepare does all that the tasks can run through.
func (a *allocation) prepare(p *pause) error {
	if err := a.check(p); err != nil {
		return err
	}
	a.monitor.Change(func() {
		a.record.Owed, a.record.After = p.ID, p.After
		table.Put(a.manager.store, string(a.id), &a.record)
	})
	if err := a.manager.store.Sync(); err != nil {
		return err
	}
	for _, command := range p.Before {
		if err := a.runCommand(p.ctx, command, false); err != nil {
			return fmt.Errorf("before: %w", err)
		}
	}
	// This leaves little for the sync that the tasks have to wait for.
	ctx, cancel := context.WithTimeout(p.ctx, wire.TaskCommandTimeout)
	defer cancel()
	return a.manager.flush(ctx, a.id)
}

// check finds what would fail the pause before any command has run for it.
func (a *allocation) check(p *pause) error {
	for _, command := range p.commands() {
		if a.task(command.Task) == nil {
			return fmt.Errorf("the allocation has no task %.140q", command.Task)
		}
	}
	if !p.Freeze {
		return nil
	}
	ctx, cancel := context.WithTimeout(p.ctx, taskPatience)
	defer cancel()
	for {
		runs, err := pausers(a.liveTasks())
		err = cmp.Or(err, eachRun(runs, func(r run) error { return r.CheckPause(ctx) }))
		if !errors.Is(err, drivers.ErrNotRunning) {
			return err
		}
		if watch.Sleep(ctx, retryPause); ctx.Err() != nil {
			return err
		}
	}
}

// hold returns nil if the pause has lasted until it was resumed.
func (a *allocation) hold(p *pause) (frozen time.Duration, err error) {
	limit, began := cmp.Or(p.Limit, wire.DefaultPauseLimit), drivers.Now()
	tooLong := fmt.Errorf("it reached max_pause (%s)", limit)
	if !p.Freeze {
		tooLong = fmt.Errorf("no server ended it within %s", limit)
	}
	ctx, cancel := context.WithTimeoutCause(p.ctx, limit, tooLong)
	defer cancel()

	var runs []run
	if p.Freeze {
		a.monitor.Change(func() { p.freezing = true })
		if runs, err = pausers(a.liveTasks()); err == nil {
			err = eachRun(runs, func(r run) error { return r.Pause(ctx, p.ID, began.Add(limit)) })
		}
		if err == nil {
			err = a.manager.flush(ctx, a.id)
		}
	}
	switch {
	case ctx.Err() != nil && err != nil:
		err = fmt.Errorf("%w, before the tasks were frozen and their volumes synced", context.Cause(ctx))
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case err == nil:
		a.monitor.Change(func() { p.holding = true })
		if <-ctx.Done(); !errors.Is(context.Cause(ctx), errResumed) {
			err = context.Cause(ctx)
		}
	}
	if err = cmp.Or(err, thaw(p, runs)); len(runs) > 0 {
		frozen = time.Duration(drivers.Now() - began)
	}
	return frozen, err
}

// thaw goes on while the agent stops. It returns nil if each run has been frozen until now.
func thaw(p *pause, runs []run) error {
	ctx, cancel := context.WithTimeout(context.Background(), taskPatience)
	defer cancel()
	return eachRun(runs, func(r run) error { return r.Resume(ctx, p.ID) })
}

func (a *allocation) task(name string) *task {
	a.monitor.Lock()
	defer a.monitor.Unlock()
	if i := slices.IndexFunc(a.tasks, func(t *task) bool { return t.name == name }); i >= 0 {
		return a.tasks[i]
	}
	return nil
}

func (a *allocation) liveTasks() []*task {
	a.monitor.Lock()
	defer a.monitor.Unlock()
	return slices.DeleteFunc(slices.Clone(a.tasks), func(t *task) bool { return !t.live })
}

// run is one run of a task. A pause keeps to those that it began with.
type run struct {
	drivers.Pauser
	task string
}

// pausers returns the runs that there are, and an error if a task has none.
func pausers(tasks []*task) (runs []run, failure error) {
	for _, t := range tasks {
		if pauser, err := t.Pauser(); err != nil {
			failure = fmt.Errorf("task %q: %w", t.name, err)
		} else {
			runs = append(runs, run{pauser, t.name})
		}
	}
	return runs, failure
}

// eachRun does the same to all at once, and returns the first error.
func eachRun(runs []run, do func(run) error) error {
	failures := make([]error, len(runs))
	var doing sync.WaitGroup
	for i, r := range runs {
		doing.Go(func() {
			if err := do(r); err != nil {
				failures[i] = fmt.Errorf("task %q: %w", r.task, err)
			}
		})
	}
	doing.Wait()
	return cmp.Or(failures...)
}
