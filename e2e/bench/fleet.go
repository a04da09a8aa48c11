//go:build linux

package main

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pannier-io/pannier/e2e/cluster"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// A tally counts something that the nodes see happen.
type tally string

func startsOf(job string) tally      { return tally("starts of " + job) }
func detachesOf(source string) tally { return tally("detaches of " + source) }

const heldCalls tally = "held calls"

// fleet is the simulated nodes, and the provider behind their plugins.
type fleet struct {
	servers []string
	nodes   []*node
	// holdDetaches makes detaches hang, as all calls to the hung plugin do.
	holdDetaches atomic.Bool

	mu            sync.Mutex
	tallies       map[tally]int
	waiters       map[tally]chan struct{}
	slowestAnswer time.Duration
}

func newFleet(c *cluster.Cluster) *fleet {
	f := &fleet{tallies: map[tally]int{}, waiters: map[tally]chan struct{}{}}
	for _, server := range c.Servers {
		f.servers = append(f.servers, server.RPCAddress())
	}
	return f
}

func (f *fleet) grow(ctx context.Context, count int) error {
	first := len(f.nodes)
	f.nodes = append(f.nodes, make([]*node, count)...)
	return inParallel(count, func(i int) (err error) {
		f.nodes[first+i], err = f.startNode(ctx, first+i)
		return err
	})
}

// lose silences the newest nodes.
func (f *fleet) lose(count int) {
	kept := len(f.nodes) - count
	for _, n := range f.nodes[kept:] {
		if n != nil {
			n.close()
		}
	}
	f.nodes = f.nodes[:kept]
}

// control is the plugin.
func (f *fleet) control(ctx context.Context, call *structs.ControllerCall) (*structs.ControllerResult, error) {
	switch {
	case call.Plugin == hungPlugin, call.Detach != nil && f.holdDetaches.Load():
		f.count(heldCalls)
		<-ctx.Done()
		return nil, errs.Errorf(errs.Uncertain, "held")
	case call.Detach != nil:
		source, _, _ := strings.Cut(call.Volume.ID, "[")
		f.count(detachesOf(source))
	}
	return &structs.ControllerResult{}, nil
}

func (f *fleet) count(t tally) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.tallies[t]++
	select {
	case f.waiters[t] <- struct{}{}:
	default:
	}
}

// take waits until the tally has reached count, and takes that from it. One caller at a time may wait for a tally.
func (f *fleet) take(ctx context.Context, t tally, count int) error {
	changed := make(chan struct{}, 1)
	for limit := time.After(cluster.Timeout); ; {
		f.mu.Lock()
		seen := f.tallies[t]
		if f.waiters[t] = changed; seen >= count {
			delete(f.waiters, t)
			if f.tallies[t] -= count; seen == count {
				delete(f.tallies, t)
			}
		}
		f.mu.Unlock()
		if seen >= count {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-limit:
			return fmt.Errorf("saw %d %s, not %d", seen, t, count)
		}
	}
}

func (f *fleet) forget(t tally) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.tallies, t)
}

func (f *fleet) noteHeartbeat(took time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.slowestAnswer = max(f.slowestAnswer, took)
}

// slowestHeartbeat returns the longest wait for an acknowledgement since it was last called.
func (f *fleet) slowestHeartbeat() (slowest time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	slowest, f.slowestAnswer = f.slowestAnswer, 0
	return slowest
}

// callers is how many requests are made at once.
const callers = 16

func inParallel(count int, do func(i int) error) error {
	var g errgroup.Group
	for caller := range callers {
		g.Go(func() error {
			for i := caller; i < count; i += callers {
				if err := do(i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return g.Wait()
}
