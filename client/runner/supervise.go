package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/structs/workload"
)

var errRestart = errors.New("a hook has asked for a restart")

// supervise stays with a run until its processes are gone. The error, if any, is why a hook had it stopped.
func (t *task) supervise(ctx context.Context, run drivers.Task) (*drivers.Exit, error) {
	r := t.runner
	running, exited := context.WithCancel(ctx)
	wanted, unwanted := untilEither(running, t.stopping)
	defer unwanted()
	r.monitor.Change(func() {
		t.run, t.launching, t.endRun, t.endCause = run, false, unwanted, nil
		if !t.runningLocked() {
			t.state.Phase, t.state.StartedAt, t.state.Healthy = workload.TaskRunning, cmp.Or(run.StartedAt(), time.Now()), false
			t.state.add(workload.TaskEvent{Type: eventStarted, Message: "Task started by client"})
			r.publishLocked(true)
		}
	})

	endLoops := t.steps.startLoops(running)
	var stopper sync.WaitGroup
	stopper.Go(func() {
		t.finishStart(wanted)
		<-wanted.Done()
		t.stopRun(ctx, running, run)
	})
	exit, _ := run.Wait(ctx) // its only error is the context's, which the caller checks
	r.monitor.Lock()
	cause := t.endCause
	t.endRun = nil
	r.monitor.Unlock()
	exited()
	stopper.Wait()
	endLoops()
	return &exit, cause
}

// finishStart runs the AfterStart steps. Those of an adopted run wait for the allocation's hooks to be back.
func (t *task) finishStart(wanted context.Context) {
	watch.Until(wanted, t.runner.isSetUp, watch.Never)
	switch err := t.steps.afterStart(wanted); {
	case err == nil:
		t.runner.monitor.Change(func() { t.started = true })
	case wanted.Err() == nil:
		t.interrupt(eventHookFailed, err.Error(), err)
	}
}

// interrupt has the present run stopped for a hook, unless another has.
func (t *task) interrupt(kind workload.TaskEventType, message string, cause error) {
	t.runner.monitor.Change(func() { t.interruptLocked(kind, message, cause) })
}

func (t *task) interruptLocked(kind workload.TaskEventType, message string, cause error) {
	if t.endRun != nil {
		t.noteLocked(kind, message)
		t.endRun()
		t.endRun, t.endCause = nil, cause
	}
}

// stopRun returns when the run has ended.
func (t *task) stopRun(agent, running context.Context, run drivers.Task) {
	r := t.runner
	patience, cancel := r.patience(running, t.killTimeout())
	t.steps.beforeStop(agent, patience)
	cancel()
	r.monitor.Lock()
	delay, failed := t.configLocked().ShutdownDelay, t.endCause != nil && !errors.Is(t.endCause, errRestart)
	r.monitor.Unlock()
	if !failed {
		r.awaitDelay(running, delay)
	}
	// The agent's end may have cut a hook short before it has reached running.
	if agent.Err() == nil && running.Err() == nil {
		t.askToStop(running, run)
		t.keepKilling(running, run)
	}
}

// askToStop returns when the run has ended, or its supervisor should long have killed it.
func (t *task) askToStop(running context.Context, run drivers.Task) {
	ctx, cancel := context.WithTimeout(running, t.killTimeout()+driverRetry)
	defer cancel()
	for told := false; ctx.Err() == nil; told = true {
		err := run.Stop(ctx)
		if !told {
			t.note(eventKilling, t.describeStop())
		}
		if err == nil || running.Err() != nil {
			break
		}
		t.logger.Warn("cannot stop the task", "error", err)
		watch.Sleep(ctx, driverRetry)
	}
	<-ctx.Done()
}

func (t *task) describeStop() string {
	if t.runner.ending() == endExpired {
		return fmt.Sprintf("Sent the kill signal; killing by force %s after the lease's end", t.leaseOrder().Limit)
	}
	message := fmt.Sprintf("Sent the kill signal; waiting %s before killing by force", t.killTimeout())
	if _, config := t.config(); config.KillTimeout > t.killTimeout() {
		message += fmt.Sprintf(", as the node's max_kill_timeout cuts the kill_timeout of %s", config.KillTimeout)
	}
	return message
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
