package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	// serverPatience is how long a stopping agent waits for servers that do not answer. It outlasts an election.
	serverPatience = 10 * time.Second
	// releaseTime is for the unmounts, detaches and copies of disks that follow the end of the tasks.
	releaseTime = time.Minute
	// stopMargin is for the kill and the clean-up that follow a task's own time to stop.
	stopMargin = 15 * time.Second
)

// Drain has the servers drain the node, and returns nil once that has ended. The node stays ineligible.
// The drain's deadline must not be zero.
func (c *Client) Drain(ctx context.Context, drain structs.Drain) error {
	var longest time.Duration
	for _, known := range c.allocs.list() {
		longest = max(longest, known.StopTime())
	}
	ctx, cancel := context.WithTimeout(ctx, max(drain.Deadline, 0)+longest+releaseTime)
	defer cancel()
	if err := c.startDrain(ctx, wire.DrainRequest{Deadline: drain.Deadline, IgnoreSystemJobs: drain.IgnoreSystemJobs}); err != nil {
		return err
	}
	return c.awaitDrain(ctx)
}

// PowerDown is for a machine that is going down. It stops the tasks, undoes their mounts, and only then stops the
// plugins. It needs no server, but with one the volumes are detached, and the jobs move at once.
func (c *Client) PowerDown(ctx context.Context) error {
	var workloads, system, plugins []*allocation
	ordered, cancel := context.WithTimeout(ctx, serverPatience)
	defer cancel()
	unannounced := c.startDrain(ordered, wire.DrainRequest{Shutdown: true})
	if unannounced != nil {
		c.logger.Warn("cannot tell the servers that the machine is going down", "error", unannounced)
		cancel()
	}
	c.giveUpOrphans()
	for _, known := range c.allocs.close() {
		switch alloc := known.Alloc(); {
		case len(alloc.Group().Plugins()) > 0:
			plugins = append(plugins, known)
		case alloc.Job.Type == workload.JobSystem && !alloc.Group().HasVolume(workload.VolumeCSI) && len(alloc.HostVolumes) == 0:
			system = append(system, known)
		default:
			workloads = append(workloads, known)
		}
	}
	stuck := c.stopEach(ctx, ordered, workloads)

	release, cancelRelease := context.WithTimeout(ctx, releaseTime)
	defer cancelRelease()
	unreleased := cmp.Or(c.allocs.host.Orphans.AwaitGone(release), c.mounts.AwaitNone(release))
	if unreleased == nil && unannounced == nil {
		unreleased = c.awaitDrain(release)
	}
	if unreleased != nil {
		unreleased = fmt.Errorf("release the volumes: %w", unreleased)
	}
	cancel()
	return errors.Join(stuck, unreleased, c.stopEach(ctx, ordered, system), c.stopEach(ctx, ordered, plugins))
}

// stopEach stops the allocations side by side. Those that are to move wait for the servers' word until ordered ends.
func (c *Client) stopEach(ctx, ordered context.Context, allocs []*allocation) error {
	failures := make([]error, len(allocs))
	var stops sync.WaitGroup
	for i, known := range allocs {
		stops.Go(func() {
			if !known.Alloc().StaysThroughShutdown() {
				_ = known.AwaitEnding(ordered) // or else it is stopped here
			}
			if err := c.stopOne(ctx, known); err != nil {
				failures[i] = fmt.Errorf("stop allocation %s: %w", known.Alloc().ID.Short(), err)
			}
		})
	}
	stops.Wait()
	return errors.Join(failures...)
}

func (c *Client) stopOne(ctx context.Context, known *allocation) error {
	ctx, cancel := context.WithTimeout(ctx, known.StopTime()+stopMargin)
	defer cancel()
	if alloc := known.Alloc(); !known.Ending() {
		if err := known.Suspend(ctx); err != nil {
			return err
		}
		if alloc.StaysThroughShutdown() || !alloc.Group().HasVolume(workload.VolumeCSI) {
			c.mounts.Unmount(alloc.ID)
			return nil
		}
		// Its end frees its volumes, as soon as a server hears of it.
		known.Abandon()
	}
	watch.Until(ctx, known.Ended(), watch.Never)
	return ctx.Err()
}

func (c *Client) startDrain(ctx context.Context, request wire.DrainRequest) error {
	request.Identity = c.identity
	return c.insist(ctx, func(ctx context.Context) error {
		_, err := wire.Drain.Call(ctx, c.link, &request)
		return err
	})
}

func (c *Client) awaitDrain(ctx context.Context) (err error) {
	for reply := new(wire.DrainReply); err == nil && !reply.Done; {
		err = c.insist(ctx, func(ctx context.Context) (err error) {
			reply, err = wire.AwaitDrain.Call(ctx, c.link, &wire.DrainRequest{Identity: c.identity})
			return err
		})
	}
	return err
}

// insist repeats a call until it succeeds or is refused, or the servers have had their time.
func (c *Client) insist(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout+serverPatience)
	defer cancel()
	for retry := (backoff{}); ; retry.pause(ctx, maxRetryDelay) {
		err := call(ctx)
		if err == nil || ctx.Err() != nil || slices.Contains([]errs.Class{errs.Invalid, errs.Denied, errs.Conflict}, errs.ClassOf(err)) {
			return err
		}
	}
}

func (s *allocations) list() []*allocation {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.all))
}

// close takes no more allocations, and returns those that there are.
func (s *allocations) close() []*allocation {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	return s.list()
}
