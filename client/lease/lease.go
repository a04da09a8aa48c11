package lease

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/internal/watch"
)

// A supervisor whose deadline is not known is asked every probeInterval, and has
// its time to stop to answer or, if that is more, longestSilence.
const (
	probeInterval  = 250 * time.Millisecond
	longestSilence = 3 * time.Second
)

// lease is one allocation's.
type lease struct {
	alloc   hook.Alloc
	contact *Contact
	length  time.Duration
	// confirmed is closed once there is a deadline.
	confirmed chan struct{}

	mu sync.Mutex
	// deadline is zero until a server has listed the allocation. Once it has passed it never moves.
	deadline drivers.BootTime
}

func (l *lease) confirm() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.deadline != 0 {
		return true
	}
	last, _ := l.contact.Last()
	if !l.contact.Covers(l.length) {
		return false
	}
	l.deadline = last.Add(l.length)
	close(l.confirmed)
	return true
}

func (l *lease) end() drivers.BootTime {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.deadline
}

// keep moves the deadline with each renewal. Supervisors stop their
// own tasks in time; this deadline is for the tasks that do not run yet, which must
// not start on the strength of a heartbeat that comes after a gap.
func (l *lease) keep(ctx context.Context) {
	for watch.Until(ctx, l.confirmed, watch.Never); ctx.Err() == nil; {
		last, renewed := l.contact.Renewed()
		if !l.extend(last) {
			return
		}
		watch.Until(ctx, renewed, time.Now().Add(time.Duration(l.end()-drivers.Now())))
	}
}

// extend moves the deadline or, if that has passed, expires the allocation.
func (l *lease) extend(last drivers.BootTime) (live bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.deadline != 0 && drivers.Now() >= l.deadline {
		l.alloc.Expire()
	}
	if live = !l.alloc.Expired(); live && l.deadline != 0 {
		l.deadline = max(l.deadline, last.Add(l.length))
	}
	return live
}

func (l *lease) taskSteps(task hook.Task) hook.TaskSteps {
	return hook.TaskSteps{
		Prepare: func(_ context.Context, plan *hook.Plan) error { plan.Deadline = l.end; return nil },
		Steps: hook.Steps{
			BeforeStart: func(ctx context.Context) error { return l.awaitConfirmation(ctx, task) },
			Loop:        func(running context.Context) { l.hold(running, task) },
		},
	}
}

func (l *lease) awaitConfirmation(ctx context.Context, task hook.Task) error {
	if l.end() == 0 {
		task.Event(hook.EventWaiting, "Waiting for a server to confirm the allocation's lease")
		watch.Until(ctx, l.confirmed, watch.Never)
	}
	return ctx.Err()
}

// hold passes each renewal on to a run's supervisor, and kills the run
// if it outstays the last deadline that the supervisor has accepted. Each run has
// its own loop, so that a frozen supervisor costs no other its lease.
func (l *lease) hold(running context.Context, task hook.Task) {
	// Zero until this agent has renewed the lease. An earlier agent's deadline may
	// be at any moment, so until then the supervisor has to keep answering.
	var accepted drivers.BootTime
	for running.Err() == nil {
		last, renewed := l.contact.Renewed()
		var offer drivers.BootTime
		if l.extend(last) && last != 0 {
			offer = last.Add(l.length)
		}
		due := drivers.Now().Add(max(task.LeaseStopTime(), longestSilence))
		if accepted != 0 {
			due = accepted.Add(task.LeaseStopTime())
		}
		err := renew(running, task, offer, due)
		if err == nil && offer > accepted {
			accepted, due = offer, offer.Add(task.LeaseStopTime())
		}
		overdue := drivers.Now() >= due && (accepted != 0 || err != nil)
		switch {
		case running.Err() != nil:
			return
		case overdue:
			l.alloc.Expire()
			task.Kill(running)
		case errors.Is(err, drivers.ErrLeaseExpired):
			l.alloc.Expire()
		case err != nil:
			task.Logger().Warn("cannot renew the task's lease", "error", err)
		}
		pause := time.Duration(due - drivers.Now())
		if accepted == 0 {
			pause = probeInterval
		}
		watch.Until(running, renewed, time.Now().Add(pause))
	}
}

func renew(ctx context.Context, task hook.Task, deadline, giveUp drivers.BootTime) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(giveUp-drivers.Now()))
	defer cancel()
	return task.RenewLease(ctx, deadline)
}
