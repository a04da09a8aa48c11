package runner

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/registry"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	// driverRetry is the wait before a driver is asked again for something that has to succeed.
	driverRetry = time.Second
	// tidyDelay keeps the clean-up after a stopped task out of the way of its volumes' handover.
	tidyDelay   = 250 * time.Millisecond
	tidyTimeout = 10 * time.Second
)

// task is one task of the allocation, across its runs.
type task struct {
	runner *Runner
	logger hclog.Logger
	// These cannot change without a new allocation.
	name            string
	hook            workload.Hook
	sidecar, leader bool
	// driver is nil if the node does not offer it.
	driver drivers.Driver
	// plugin is nil unless the task is one.
	plugin *registry.Instance

	// stopping ends when the task has to stop. The agent's own stopping does not end it.
	stopping context.Context
	stop     context.CancelFunc
	dead     chan struct{}

	// The runner's lock guards the rest.
	state *taskState
	// allowed is true once the tasks that go before it are up.
	allowed bool
	// needed is true for a plugin until the node can do without it.
	needed bool
	// run is nil unless a process may be running.
	run drivers.Task
}

func newTask(r *Runner, config *workload.Task) *task {
	if r.state.Tasks[config.Name] == nil {
		r.state.Tasks[config.Name] = &taskState{TaskState: workload.TaskState{Phase: workload.TaskPending}}
	}
	t := &task{
		runner: r, logger: r.logger.With("task", config.Name), driver: r.host.Drivers[config.Driver],
		name: config.Name, hook: config.Hook, sidecar: config.Sidecar, leader: config.Leader,
		dead: make(chan struct{}), state: r.state.Tasks[config.Name],
	}
	t.stopping, t.stop = context.WithCancel(context.Background())
	if t.deadLocked() {
		close(t.dead)
	} else if config.Plugin != nil {
		t.addPlugin(config.Plugin)
	}
	return t
}

func (t *task) deadLocked() bool    { return t.state.Phase == workload.TaskDead }
func (t *task) failedLocked() bool  { return t.state.Failed }
func (t *task) runningLocked() bool { return t.state.Phase == workload.TaskRunning }
func (t *task) allowLocked()        { t.allowed = true }
func (t *task) stopLocked()         { t.stop() }

// upLocked reports whether the tasks that come after this one may start.
func (t *task) upLocked() bool {
	return t.deadLocked() || t.runningLocked() && (t.sidecar || !prestart(t))
}

// config returns the allocation as it is now, and the task in it.
func (t *task) config() (*workload.Allocation, *workload.Task) {
	t.runner.monitor.Lock()
	defer t.runner.monitor.Unlock()
	return t.runner.alloc, t.configLocked()
}

func (t *task) configLocked() *workload.Task {
	for _, config := range t.runner.alloc.Group().Tasks {
		if config.Name == t.name {
			return config
		}
	}
	return &workload.Task{Name: t.name}
}

func (t *task) ending() ending {
	t.runner.monitor.Lock()
	defer t.runner.monitor.Unlock()
	return t.runner.state.Ending
}

func (t *task) stateDir() string {
	return filepath.Join(t.runner.host.TaskStateDir, string(t.runner.id), t.name)
}

func (t *task) note(kind workload.TaskEventType, message string) {
	t.runner.monitor.Change(func() { t.noteLocked(kind, message) })
}

func (t *task) noteLocked(kind workload.TaskEventType, message string) {
	t.state.add(workload.TaskEvent{Type: kind, Message: message})
	t.runner.publishLocked(false)
}

// live runs the task, and restarts it, until it is dead or the agent stops.
func (t *task) live(ctx context.Context) {
	r := t.runner
	r.monitor.Lock()
	run, dead := t.run, t.deadLocked()
	r.monitor.Unlock()
	for !dead && ctx.Err() == nil {
		end := outcome{adopted: run != nil}
		if run == nil {
			t.pluginExited("it has not started")
			run, end.err = t.launch(ctx)
		}
		if run != nil {
			end.exit, end.err = t.attend(ctx, run)
		}
		if ctx.Err() != nil {
			return
		}
		var delay time.Duration
		r.monitor.Change(func() { delay, dead = t.concludeLocked(end) })
		if !dead {
			t.dispose(ctx, run)
			run = nil
			watch.Until(ctx, t.stopping.Done(), time.Now().Add(delay))
		}
	}
	if dead {
		t.removePlugin()
		if run != nil && t.ending() != "" {
			watch.Sleep(ctx, tidyDelay)
		}
		t.dispose(ctx, run)
	}
}

// dispose destroys a run that has ended. Its record of the exit goes with it, so ours is saved first.
func (t *task) dispose(ctx context.Context, run drivers.Task) {
	if run == nil {
		return
	}
	if err := t.runner.host.Store.Sync(); err != nil {
		t.logger.Warn("cannot record the task's exit", "error", err)
		return
	}
	// A mount that the run has left on the host holds up its volume's release.
	for errs.ClassOf(t.destroy(ctx, run)) == errs.Busy && t.isDead() && ctx.Err() == nil {
		watch.Sleep(ctx, driverRetry)
	}
}

func (t *task) isDead() bool {
	t.runner.monitor.Lock()
	defer t.runner.monitor.Unlock()
	return t.deadLocked()
}

// destroy goes on while the agent stops, which may be for good. It logs its error.
func (t *task) destroy(ctx context.Context, run drivers.Task) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	err := run.Destroy(ctx)
	if err != nil {
		t.logger.Warn("cannot clean up after the task", "error", err)
	}
	return err
}

// attend stays with a run until its processes are gone. The error, if any, is why it was killed.
func (t *task) attend(ctx context.Context, run drivers.Task) (*drivers.Exit, error) {
	r := t.runner
	r.monitor.Change(func() {
		t.run = run
		if !t.runningLocked() {
			t.state.Phase, t.state.StartedAt, t.state.Answered = workload.TaskRunning, cmp.Or(run.StartedAt(), time.Now()), false
			t.state.add(workload.TaskEvent{Type: eventStarted, Message: "Task started by client"})
			r.publishLocked(true)
		}
	})

	running, exited := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	var err error
	helpers.Go(func() { err = t.killWhenDue(running, run) })
	if r.leaseLength > 0 {
		helpers.Go(func() { t.holdLease(running, run) })
	}
	exit, _ := run.Wait(ctx) // its only error is the context's, which the caller checks
	exited()
	helpers.Wait()
	if ctx.Err() == nil {
		t.pluginExited("its task has exited")
	}
	return &exit, err
}

// killWhenDue stops the run when the task has to stop, or is a plugin that does not answer.
func (t *task) killWhenDue(running context.Context, run drivers.Task) error {
	wanted, cancel := t.untilStopped(running)
	defer cancel()
	unhealthy := t.awaitPlugin(wanted)
	if unhealthy == nil {
		<-wanted.Done()
		_, config := t.config()
		t.runner.linger(running, config.ShutdownDelay)
	}
	if running.Err() == nil {
		t.askToStop(running, run)
		t.keepKilling(running, run)
	}
	return unhealthy
}

// askToStop returns when the run has ended, or its supervisor should long have killed it.
func (t *task) askToStop(running context.Context, run drivers.Task) {
	ctx, cancel := context.WithTimeout(running, t.killTimeout()+driverRetry)
	defer cancel()
	for told := false; ctx.Err() == nil; told = true {
		err := run.Stop(ctx)
		if !told {
			t.note(eventKilling, fmt.Sprintf("Sent the kill signal; waiting %s before killing by force", t.killTimeout()))
		}
		if err == nil || running.Err() != nil {
			break
		}
		t.logger.Warn("cannot stop the task", "error", err)
		watch.Sleep(ctx, driverRetry)
	}
	<-ctx.Done()
}

// keepKilling goes on until the run has ended, as a supervisor may freeze after it has answered.
func (t *task) keepKilling(running context.Context, run drivers.Task) {
	for running.Err() == nil {
		if err := run.Kill(running); err != nil && running.Err() == nil {
			t.logger.Warn("cannot kill the task", "error", err)
		}
		watch.Sleep(running, driverRetry)
	}
}

func (t *task) killTimeout() time.Duration {
	_, config := t.config()
	if limit := t.runner.host.MaxKillTimeout; limit > 0 {
		return min(config.KillTimeout, limit)
	}
	return config.KillTimeout
}

// untilStopped returns a context that also ends when the task has to stop.
func (t *task) untilStopped(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	unhook := context.AfterFunc(t.stopping, cancel)
	return ctx, func() { unhook(); cancel() }
}
