package runner

import (
	"errors"
	"fmt"
	"time"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// outcome is how one attempt to run a task ended.
type outcome struct {
	// exit is nil if nothing was launched.
	exit *drivers.Exit
	// err is why nothing was launched, or why the run was killed.
	err error
	// adopted is true if an earlier agent launched the run.
	adopted bool
	// excused is true if a hook puts the end down to the node.
	excused bool
}

func (o outcome) expired() bool {
	return errors.Is(o.err, drivers.ErrLeaseExpired) || o.exit != nil && o.exit.LeaseExpired
}

// concludeLocked records the outcome, and decides whether and when the task runs again.
func (t *task) concludeLocked(end outcome) (delay time.Duration, dead bool) {
	r := t.runner
	t.run, t.launching = nil, false
	if end.exit != nil {
		t.state.add(exitEvent(*end.exit))
	}
	switch {
	case r.state.Ending == endExpired:
		t.dieLocked(eventKilled, "The allocation's lease has expired")
	case t.stopping.Err() != nil:
		t.dieLocked(eventKilled, "Task stopped")
	case end.exit == nil && errs.ClassOf(end.err) == errs.Stale:
		if !poststop(t) && r.state.Ending == "" {
			r.endLocked(endAbandoned)
		}
		t.dieLocked(eventKilled, "Not started: "+end.err.Error())
	case end.exit != nil && end.exit.Successful() && end.err == nil && t.runsOnceLocked() && !t.repeats:
		t.dieLocked("", "")
	case r.state.Ending != "" && !poststop(t) && !r.anyLocked(retiring):
		t.dieLocked(eventKilled, "Task stopped")
	default:
		delay = t.restartLocked(end)
	}
	r.publishLocked(!t.deadLocked())
	return delay, t.deadLocked()
}

// runsOnceLocked reports whether a clean exit is the end of the task's work.
func (t *task) runsOnceLocked() bool {
	return poststop(t) || !t.sidecar && (!mainTask(t) || t.runner.alloc.Job.Type.Finishes())
}

func (t *task) restartLocked(end outcome) time.Duration {
	var delay time.Duration
	var refusal error
	if end.exit == nil {
		t.logger.Warn("cannot start the task", "error", end.err)
		t.state.add(workload.TaskEvent{Type: eventDriverFailure, Message: end.err.Error()})
	}
	switch class := errs.ClassOf(end.err); {
	case class == errs.Invalid || class == errs.Denied:
		refusal = errors.New("the same error would recur")
	case errors.Is(end.err, errRestart), end.excused:
	case end.adopted && (end.exit.Lost || t.rebooted):
		// The machine restarted, which is no fault of the task's.
	default:
		policy := t.configLocked().Restart
		if poststop(t) {
			policy.Mode = workload.RestartFail // or it could hold the volumes for ever
		}
		delay, refusal = t.state.Window.next(policy, time.Now())
	}
	if refusal != nil {
		t.state.Failed = true
		t.dieLocked(eventNotRestarting, "The task has failed: "+refusal.Error())
		return 0
	}
	t.state.Phase, t.state.LastRestart = workload.TaskPending, time.Now()
	t.state.Restarts++
	t.state.add(workload.TaskEvent{Type: eventRestarting, Message: fmt.Sprintf("Task restarting in %s", delay.Round(time.Millisecond))})
	return delay
}

func (t *task) dieLocked(kind workload.TaskEventType, message string) {
	if kind != "" {
		t.state.add(workload.TaskEvent{Type: kind, Message: message})
	}
	t.state.Phase, t.state.FinishedAt = workload.TaskDead, time.Now()
	close(t.dead)
}

func exitEvent(exit drivers.Exit) workload.TaskEvent {
	message := fmt.Sprintf("Exit Code: %d", exit.Code)
	switch {
	case exit.Lost:
		message = "The task is gone: its supervisor was killed, or the machine restarted"
	case exit.OOMKilled:
		message += ", out of memory"
	case exit.Signal != 0:
		message += fmt.Sprintf(", Signal: %d", exit.Signal)
	}
	return workload.TaskEvent{Type: eventTerminated, Message: message, ExitCode: exit.Code, Signal: exit.Signal}
}
