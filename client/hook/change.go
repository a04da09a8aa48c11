package hook

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/structs/workload"
)

// EventSignaling says why a task is sent a signal.
const EventSignaling workload.TaskEventType = "Signaling"

// React restarts or signals a running task, if the mode says so, as something that it was given has changed.
func React(ctx context.Context, task Task, mode workload.ChangeMode, signal, reason string) {
	switch mode {
	case workload.ChangeRestart:
		task.Restart(reason)
	case workload.ChangeSignal:
		switch err := task.Signal(ctx, strings.ToUpper(signal)); {
		case err == nil:
			task.Event(EventSignaling, reason+": sent "+signal)
		case !errors.Is(err, drivers.ErrNotRunning) && ctx.Err() == nil:
			task.Event(EventSignaling, reason+", but "+signal+" could not be sent: "+err.Error())
		}
	default:
	}
}

// Waiting says what holds a task up, once that has lasted a moment, and again whenever it is something else. It is for one goroutine.
type Waiting struct {
	Task  Task
	since time.Time
	said  string
}

// Note returns when to call it again, if nothing has changed by then. That is zero for never.
func (w *Waiting) Note(what string) time.Time {
	if w.since.IsZero() {
		w.since = time.Now()
	}
	if due := w.since.Add(time.Second / 2); time.Now().Before(due) {
		return due
	}
	if what != w.said {
		w.said = what
		w.Task.Event(EventWaiting, "Waiting for "+what)
	}
	return time.Time{}
}
