package runner

import (
	"context"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	// driverRetry is the wait before a driver is asked again for something that has to succeed.
	driverRetry = time.Second
	// cleanupDelay keeps the clean-up after a stopped task out of the way of its volumes' handover.
	cleanupDelay   = 250 * time.Millisecond
	cleanupTimeout = 10 * time.Second
)

// task is one task of the allocation, across its runs.
type task struct {
	runner *Runner
	logger hclog.Logger
	// These cannot change without a new allocation.
	name            string
	lifecycle       workload.Hook
	sidecar, leader bool
	// driver is nil if the node does not offer it.
	driver drivers.Driver
	// hooks never change. steps has the part of them that tasks and allocations share.
	hooks []hook.TaskSteps
	steps sequence

	// stopping ends when the task has to stop. The agent's own stopping does not end it.
	stopping context.Context
	stop     context.CancelFunc

	// The runner's lock guards the rest.
	state *taskState
	// dead is replaced only before the task is managed.
	dead chan struct{}
	// stale is true until a run that had ended before this agent found it is disposed of.
	stale bool
	// rebooted is true if that run is from before a reboot, and repeats if even its success does not count.
	rebooted, repeats bool
	// prepared is true once a standby has all that the task needs.
	prepared bool
	// fetched is true from its driver's Fetch in a standby until the first launch. Only the task's own goroutine uses it.
	fetched bool
	// allowed is true once the tasks that go before it are up.
	allowed bool
	// needed is true until the hooks that retire the task can do without it.
	needed bool
	// launching is true from the last check before a launch until the attempt is concluded, or has its run.
	launching bool
	// run is nil unless a process may be running.
	run drivers.Task
	// endRun is nil unless a run is being supervised that no hook has asked to end. endCause is why one has.
	endRun   context.CancelFunc
	endCause error
	// started is true once a run has been through its AfterStart steps, and closed once the task is dead and its hooks are closed.
	started, closed bool
}

func newTask(r *Runner, config *workload.Task) *task {
	if r.state.Tasks[config.Name] == nil {
		r.state.Tasks[config.Name] = &taskState{TaskState: workload.TaskState{Phase: workload.TaskPending}}
	}
	t := &task{
		runner: r, logger: r.logger.With("task", config.Name), driver: r.host.Drivers[config.Driver],
		name: config.Name, lifecycle: config.Hook, sidecar: config.Sidecar, leader: config.Leader,
		dead: make(chan struct{}), state: r.state.Tasks[config.Name],
	}
	t.stopping, t.stop = context.WithCancel(context.Background())
	if t.deadLocked() {
		close(t.dead)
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

// withRun returns drivers.ErrNotRunning if there is no run to use.
func (t *task) withRun(use func(drivers.Task) error) error {
	t.runner.monitor.Lock()
	run := t.run
	t.runner.monitor.Unlock()
	if run == nil {
		return drivers.ErrNotRunning
	}
	return use(run)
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

// manage runs the task, and restarts it, until it is dead or the agent stops.
func (t *task) manage(ctx context.Context) {
	r := t.runner
	r.monitor.Lock()
	run, dead := t.run, t.deadLocked()
	r.monitor.Unlock()
	if r.restored && !dead {
		if t.steps.resume(); run == nil {
			t.steps.undo(ctx)
		}
	}
	for !dead && ctx.Err() == nil {
		end := outcome{adopted: run != nil}
		if run == nil {
			run, end.err = t.launch(ctx)
		}
		if run != nil {
			end.exit, end.err = t.supervise(ctx, run)
		}
		if end.expired() {
			r.monitor.Change(r.expireLocked)
		}
		end.excused = t.excused(ctx, end)
		// Recorded only after its undo, a run's end is found again if that is cut short.
		if t.steps.undo(ctx); ctx.Err() != nil {
			return
		}
		var delay time.Duration
		r.monitor.Change(func() { delay, dead = t.concludeLocked(end) })
		if !dead {
			t.dispose(ctx, run)
			run = nil
			r.monitor.Change(func() { t.stale, t.rebooted, t.repeats = false, false, false })
			watch.Until(ctx, t.stopping.Done(), time.Now().Add(delay))
		}
	}
	if dead {
		t.steps.close()
		r.monitor.Change(func() { t.closed = true })
		if run != nil && r.ending() != "" {
			watch.Sleep(ctx, cleanupDelay)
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
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	err := run.Destroy(ctx)
	if err != nil {
		t.logger.Warn("cannot clean up after the task", "error", err)
	}
	return err
}

func (t *task) killTimeout() time.Duration {
	_, config := t.config()
	return t.runner.host.killTimeout(config)
}

func (h *Host) killTimeout(config *workload.Task) time.Duration {
	if limit := h.MaxKillTimeout; limit > 0 {
		return min(config.KillTimeout, limit)
	}
	return config.KillTimeout
}
