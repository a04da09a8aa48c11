package runner

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/drivers"
)

// Lease returns the length of the allocation's lease, or zero if it has none or has ended.
func (r *Runner) Lease() time.Duration {
	if !r.EndedAt().IsZero() {
		return 0
	}
	return r.leaseLength
}

// Vouch starts the lease of an allocation that the sync just received has listed.
// It returns false if that takes a fresh heartbeat, and a sync after it.
func (r *Runner) Vouch() bool {
	r.monitor.Lock()
	defer r.monitor.Unlock()
	if r.leaseLength == 0 || r.deadline != 0 || r.state.Final != "" {
		return true
	}
	last, _ := r.host.Contact.Last()
	if !r.host.Contact.Vouches(r.leaseLength) {
		return false
	}
	r.deadline = last.Add(r.leaseLength)
	r.monitor.WakeLocked()
	r.renewal.Ring()
	return true
}

// keepLease passes each acknowledged heartbeat on to the supervisors. They stop
// their own tasks in time; the runner's deadline is for the tasks that do not run
// yet, which must not start on the strength of a heartbeat that comes after a gap.
func (r *Runner) keepLease(ctx context.Context) {
	for ctx.Err() == nil {
		last, renewed := r.host.Contact.Last()
		runs, left, live := r.extend(last)
		if !live {
			return
		}
		var expiry <-chan time.Time
		if left > 0 {
			expiry = time.After(left)
		}
		r.renew(ctx, runs, last.Add(r.leaseLength))
		select {
		case <-ctx.Done():
		case <-renewed:
		case <-r.renewal:
		case <-expiry:
		}
	}
}

// extend moves the deadline, unless it has passed. It returns the runs to tell, and the time left if that is known.
func (r *Runner) extend(last drivers.BootTime) (runs []drivers.Task, left time.Duration, live bool) {
	r.monitor.Change(func() {
		now := drivers.Now()
		if r.deadline != 0 && now >= r.deadline {
			r.expireLocked()
		}
		if live = r.state.Ending != endExpired; !live || last == 0 {
			return
		}
		if r.deadline != 0 {
			r.deadline = max(r.deadline, last.Add(r.leaseLength))
			left = time.Duration(r.deadline - now)
		}
		r.eachLocked(func(t *task) bool { return t.run != nil }, func(t *task) { runs = append(runs, t.run) })
	})
	return runs, left, live
}

func (r *Runner) renew(ctx context.Context, runs []drivers.Task, deadline drivers.BootTime) {
	ctx, cancel := context.WithTimeout(ctx, r.leaseLength/4)
	defer cancel()
	var renewals sync.WaitGroup
	for _, run := range runs {
		renewals.Go(func() {
			switch err := run.RenewLease(ctx, deadline); {
			case errors.Is(err, drivers.ErrLeaseExpired):
				r.monitor.Change(r.expireLocked)
			case err != nil && !errors.Is(ctx.Err(), context.Canceled):
				r.logger.Warn("cannot renew a task's lease", "error", err)
			}
		})
	}
	renewals.Wait()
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
