package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/runner"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// absenceTimeout bounds each step of taking leave, and is long enough for an election.
const absenceTimeout = 5 * time.Second

// absence is the state of an earlier agent's leave, and of this one's.
type absence struct {
	watch.Monitor
	// unended is the run whose leave the servers still wait out.
	unended string
	// leasesCut is true once no lease can be longer for an earlier agent's leave.
	leasesCut bool

	// changing is held while leases are lengthened or cut, and guards leaving.
	changing sync.Mutex
	leaving  bool
}

// TakeLeave is for an agent that is about to stop while its tasks run on. Once the
// servers have agreed, the node is not marked down and no lease ends for structs.MaxAbsence.
func (c *Client) TakeLeave(ctx context.Context) error {
	if len(c.allocs.unended()) == 0 {
		return nil
	}
	asking, cancel := context.WithTimeout(ctx, absenceTimeout)
	defer cancel()
	var from drivers.BootTime
	for retry := (backoff{}); ; retry.pause(asking, maxRetryDelay) {
		from = drivers.Now().Add(structs.MaxAbsence)
		_, err := wire.BeginAbsence.Call(asking, c.link, &wire.AbsenceRequest{Identity: c.identity})
		if err == nil {
			break
		}
		// Only a lease is worth holding up the stop for.
		if class := errs.ClassOf(err); class != errs.Unavailable && class != errs.Uncertain || asking.Err() != nil || c.leases.Shortest() == 0 {
			return err
		}
	}
	c.absence.changing.Lock()
	defer c.absence.changing.Unlock()
	c.absence.leaving = true
	c.contact.Extend(from)
	return c.moveLeases(ctx, drivers.Task.RenewLease)
}

// moveLeases sets the deadline of each leased run from the node's last renewal.
func (c *Client) moveLeases(ctx context.Context, move func(drivers.Task, context.Context, drivers.BootTime) error) error {
	ctx, cancel := context.WithTimeout(ctx, absenceTimeout)
	defer cancel()
	runners := c.allocs.unended()
	failures := make([]error, len(runners))
	var moves sync.WaitGroup
	for i, r := range runners {
		if length := r.Alloc().Group().StopOnClientAfter; length > 0 {
			moves.Go(func() {
				failures[i] = r.EachRun(ctx, func(run drivers.Task) error {
					from, _ := c.contact.Renewed()
					return move(run, ctx, from.Add(length))
				})
			})
		}
	}
	moves.Wait()
	return errors.Join(failures...)
}

// endAbsence takes back whatever leave the last agent had, first in the supervisors and then at the servers.
// It cannot go by the servers' word alone, which a restored backup may have lost.
func (c *Client) endAbsence(ctx context.Context) {
	over := drivers.Now().Add(structs.MaxAbsence)
	if c.awaitRegistered(ctx) != nil || c.allocs.host.Orphans.AwaitGone(ctx) != nil {
		return
	}
	for retry := (backoff{}); drivers.Now() < over && ctx.Err() == nil; retry.pause(ctx, 10*maxRetryDelay) {
		err := c.cutLeases(ctx)
		if err == nil {
			break
		}
		c.logger.Debug("cannot bring the leases back to their usual length", "error", err)
	}
	// The servers will count from the last heartbeat, and the leases may run from as late as now.
	if c.awaitFreshHeartbeat(ctx) != nil {
		return
	}
	c.absence.Change(func() { c.absence.leasesCut = true })
	var absent string
	owed := func() bool { absent = c.absence.unended; return absent != "" && absent != c.identity.Run }
	for retry := (backoff{}); c.absence.Await(ctx, owed) == nil; retry.pause(ctx, maxRetryDelay) {
		limited, cancel := context.WithTimeout(ctx, callTimeout)
		_, err := wire.EndAbsence.Call(limited, c.link, &wire.AbsenceRequest{Identity: c.identity, Absent: absent})
		if cancel(); err == nil {
			c.absence.Change(func() {
				if c.absence.unended == absent {
					c.absence.unended = ""
				}
			})
		}
	}
}

func (c *Client) cutLeases(ctx context.Context) error {
	c.absence.changing.Lock()
	defer c.absence.changing.Unlock()
	if c.absence.leaving {
		return errors.New("this agent has leave of its own")
	}
	return c.moveLeases(ctx, drivers.Task.CutLease)
}

// unended returns the runners of the allocations that have not ended.
func (s *allocations) unended() (runners []*runner.Runner) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, known := range s.all {
		if known.EndedAt().IsZero() {
			runners = append(runners, known.Runner)
		}
	}
	return runners
}
