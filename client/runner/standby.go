package runner

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/structs/workload"
)

// StandDown has a standby's Run return, so that a new runner can take the allocation on. One that has ended by then stays so.
func (r *Runner) StandDown() { r.monitor.Change(func() { r.stoodDown = true }) }

// TakeOver spares the first runs what the standby, whose Run has returned, has fetched for them. It comes before Run.
func (r *Runner) TakeOver(standby *Runner) {
	for _, t := range r.tasks {
		t.fetched = slices.ContainsFunc(standby.tasks, func(was *task) bool { return was.name == t.name && was.fetched })
	}
}

// standBy fetches what the tasks need, and launches none.
func (r *Runner) standBy(ctx context.Context) {
	close(r.adopted)
	endLoops := r.steps.startLoops(ctx)
	r.steps.resume() // their Prepare has work for the allocation's AfterStop to undo
	wanted, cancel := context.WithCancel(ctx)
	var preparing sync.WaitGroup
	for _, t := range r.tasks {
		preparing.Go(func() { t.prepareAhead(wanted) })
	}
	over := func() bool { return r.state.Ending != "" || r.anyLocked((*task).failedLocked) }
	err := r.monitor.Await(ctx, func() bool { return r.stoodDown || over() })
	cancel()
	preparing.Wait()
	if endLoops(); err != nil {
		return
	}
	r.monitor.Lock()
	ends := over()
	r.monitor.Unlock()
	// An ephemeral disk is moved into an empty folder.
	startsAfresh := r.Alloc().Group().KeepsDisk()
	for _, t := range r.tasks {
		t.steps.undo(ctx)
		t.steps.close()
	}
	if ends || startsAfresh {
		r.steps.undo(ctx)
	}
	switch {
	case ctx.Err() != nil:
	case ends:
		r.endStandby()
	case startsAfresh:
		r.steps.close()
		r.removeSecrets()
		if err := r.dir.Remove(); err != nil {
			r.logger.Warn("cannot clear the folder for the ephemeral disk", "error", err)
		}
	default:
		r.steps.close()
	}
}

func (r *Runner) endStandby() {
	for _, h := range r.hooks {
		if h.Discard != nil {
			h.Discard()
		}
	}
	r.monitor.Change(func() {
		r.eachLocked(func(t *task) bool { return !t.deadLocked() }, func(t *task) { t.dieLocked(eventKilled, "Not started") })
	})
	r.finish()
}

// prepareAhead tries again as the task's restart policy says.
func (t *task) prepareAhead(ctx context.Context) {
	r := t.runner
	for ctx.Err() == nil && !t.isDead() {
		err := t.fetch(ctx)
		if ctx.Err() != nil {
			return
		}
		var delay time.Duration
		r.monitor.Change(func() {
			if t.prepared = err == nil; t.prepared {
				t.state.add(workload.TaskEvent{Type: hook.EventWaiting, Message: "Prepared; its predecessor is stopped next"})
			} else {
				delay = t.restartLocked(outcome{err: err})
			}
			r.publishLocked(true)
		})
		if err == nil {
			return
		}
		t.steps.undo(ctx)
		watch.Sleep(ctx, delay)
	}
}

func (t *task) fetch(ctx context.Context) error {
	alloc, config := t.config()
	// A sticky disk or a prestart task may bring a template's source, and the rest of the task may need that one's variables.
	mayBeWritten := alloc.Group().KeepsDisk() || slices.ContainsFunc(t.runner.tasks, prestart)
	comesLater := func(template workload.Template) bool { return mayBeWritten && template.Source != "" }
	if poststop(t) || slices.ContainsFunc(config.Templates, func(template workload.Template) bool { return template.Env && comesLater(template) }) {
		return nil
	}
	plan, err := t.plan(ctx, comesLater)
	if fetcher, fetches := t.driver.(drivers.Fetcher); fetches && err == nil {
		err = fetcher.Fetch(ctx, plan.Spec)
		t.fetched = err == nil
	}
	return err
}
