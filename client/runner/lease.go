package runner

import (
	"context"
	"errors"
	"time"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/watch"
)

// A supervisor whose deadline is not known is asked every probeInterval, and has
// its kill timeout to answer or, if that is more, longestSilence.
const (
	probeInterval  = 250 * time.Millisecond
	longestSilence = 3 * time.Second
)

// Lease returns the length of the allocation's lease, or zero if it has none or has ended.
func (r *Runner) Lease() time.Duration {
	if !r.EndedAt().IsZero() {
		return 0
	}
	return r.leaseLength
}

// StartLease starts the lease of an allocation that the sync just received has listed.
// It returns false if that takes a fresh heartbeat, and a sync after it.
func (r *Runner) StartLease() bool {
	r.monitor.Lock()
	defer r.monitor.Unlock()
	if r.leaseLength == 0 || r.deadline != 0 || r.state.Final != "" {
		return true
	}
	last, _ := r.host.Contact.Last()
	if !r.host.Contact.Covers(r.leaseLength) {
		return false
	}
	r.deadline = last.Add(r.leaseLength)
	r.monitor.WakeLocked()
	r.renewal.Notify()
	return true
}

// keepLease moves the runner's deadline with each acknowledged heartbeat. Supervisors
// stop their own tasks in time; this deadline is for the tasks that do not run yet,
// which must not start on the strength of a heartbeat that comes after a gap.
func (r *Runner) keepLease(ctx context.Context) {
	for ctx.Err() == nil {
		last, renewed := r.host.Contact.Last()
		left, live := r.extend(last)
		if !live {
			return
		}
		var expiry <-chan time.Time
		if left > 0 {
			expiry = time.After(left)
		}
		select {
		case <-ctx.Done():
		case <-renewed:
		case <-r.renewal:
		case <-expiry:
		}
	}
}

// extend moves the deadline, unless it has passed. It returns the time left if that is known.
func (r *Runner) extend(last drivers.BootTime) (left time.Duration, live bool) {
	r.monitor.Lock()
	defer r.monitor.Unlock()
	now := drivers.Now()
	if r.deadline != 0 && now >= r.deadline {
		r.expireLocked()
		r.monitor.WakeLocked()
	}
	if live = r.state.Ending != endExpired; live && r.deadline != 0 {
		r.deadline = max(r.deadline, last.Add(r.leaseLength))
		left = time.Duration(r.deadline - now)
	}
	return left, live
}

// holdLease passes each acknowledged heartbeat on to a run's supervisor, and kills
// the run if it outstays the last deadline that the supervisor has accepted. Each
// run has its own, so that a frozen supervisor costs no other its lease.
func (t *task) holdLease(running context.Context, run drivers.Task) {
	r := t.runner
	// Zero until this agent has renewed the lease. An earlier agent's deadline may
	// be at any moment, so until then the supervisor has to keep answering.
	var accepted drivers.BootTime
	for running.Err() == nil {
		last, renewed := r.host.Contact.Last()
		var offer drivers.BootTime
		if _, live := r.extend(last); live && last != 0 {
			offer = last.Add(r.leaseLength)
		}
		due := drivers.Now().Add(max(t.killTimeout(), longestSilence))
		if accepted != 0 {
			due = accepted.Add(t.killTimeout())
		}
		err := renew(running, run, offer, due)
		if err == nil && offer > accepted {
			accepted, due = offer, offer.Add(t.killTimeout())
		}
		overdue := drivers.Now() >= due && (accepted != 0 || err != nil)
		switch {
		case running.Err() != nil:
			return
		case overdue:
			r.monitor.Change(r.expireLocked)
			t.keepKilling(running, run)
		case errors.Is(err, drivers.ErrLeaseExpired):
			r.monitor.Change(r.expireLocked)
		case err != nil:
			t.logger.Warn("cannot renew the task's lease", "error", err)
		}
		pause := time.Duration(due - drivers.Now())
		if accepted == 0 {
			pause = probeInterval
		}
		watch.Until(running, renewed, time.Now().Add(pause))
	}
}

func renew(ctx context.Context, run drivers.Task, deadline, giveUp drivers.BootTime) error {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(giveUp-drivers.Now()))
	defer cancel()
	return run.RenewLease(ctx, deadline)
}

func (r *Runner) expireLocked() {
	if r.state.Ending != endExpired {
		r.logger.Warn("lease has expired; the allocation stops for good", "stop_on_client_after", r.leaseLength)
	}
	r.endLocked(endExpired)
}

// awaitLease returns the deadline to launch with, or zero for no lease.
func (t *task) awaitLease(ctx context.Context) (deadline drivers.BootTime, err error) {
	r, told := t.runner, false
	err = r.monitor.Await(ctx, func() bool {
		deadline = r.deadline
		if r.leaseLength > 0 && deadline == 0 && !told {
			t.noteLocked(eventWaiting, "Waiting for a server to confirm the allocation's lease")
			told = true
		}
		return r.leaseLength == 0 || deadline != 0 || r.state.Ending == endExpired
	})
	if err == nil && t.ending() == endExpired {
		err = drivers.ErrLeaseExpired
	}
	return deadline, err
}
