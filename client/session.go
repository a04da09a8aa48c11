package client

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"time"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	callTimeout = 15 * time.Second

	minRetryDelay = 10 * time.Millisecond
	maxRetryDelay = time.Second
)

// registration is the state of the node's registration and heartbeats.
type registration struct {
	watch.Monitor
	// registered is true if the servers have this run's registration, and have not asked for another.
	registered bool
	// requests counts the times that they have asked.
	requests int
	ttl      time.Duration
	// leader is the address of the last one to answer.
	leader string
	// heartbeatErr is the last heartbeat's error.
	heartbeatErr error
	// refusal is set while the servers take another agent for the node's, and for good once they have ended its certificate.
	refusal error
	cluster knownCluster
}

// Health returns nil if the node is registered, and its last heartbeat was acknowledged.
func (c *Client) Health() error {
	c.status.Lock()
	defer c.status.Unlock()
	err := cmp.Or(c.status.refusal, c.status.heartbeatErr)
	if err == nil && !c.status.registered {
		return errors.New("the node has not registered with a server yet")
	}
	return err
}

// backoff paces the retries of one loop. The zero value has not failed.
type backoff struct{ since time.Time }

// pause waits a tenth of the time spent failing, so that a short outage is followed by a short wait.
func (b *backoff) pause(ctx context.Context, limit time.Duration) {
	if b.since.IsZero() {
		b.since = time.Now()
	}
	wait := min(max(time.Since(b.since)/10, minRetryDelay), limit)
	watch.Sleep(ctx, wait-rand.N(wait/4+1))
}

// keepRegistered registers on start, when the node or its plugins change, and when a server asks.
func (c *Client) keepRegistered(ctx context.Context) {
	var last *wire.RegisterRequest
	for retry := (backoff{}); ctx.Err() == nil; {
		c.status.Lock()
		registered, requests := c.status.registered, c.status.requests
		c.status.Unlock()
		node := c.node.get()
		request := &wire.RegisterRequest{Identity: c.identity, Machine: node.Machine, Info: node.Info, Plugins: c.plugins.List(), MountsIncomplete: c.mounts.Recovering()}
		if c.disk != nil {
			request.Disk = c.plugins.ListOwnDisk()
			request.DiskRoom = c.disk.Room()
		}
		if registered && reflect.DeepEqual(request, last) {
			watch.Until(ctx, c.changed, watch.Never)
			continue
		}
		if last = request; c.register(ctx, *request, retry.since.IsZero()) != nil {
			last = nil
			retry.pause(ctx, maxRetryDelay)
			continue
		}
		retry = backoff{}
		c.status.Change(func() { c.status.registered = c.status.requests == requests })
	}
}

func (c *Client) register(ctx context.Context, request wire.RegisterRequest, firstTry bool) error {
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request.Mounts, request.Uses = c.mounts.List(), c.mounts.Uses()
	c.status.Lock()
	request.Refused = isOtherMachine(c.status.refusal)
	c.status.Unlock()
	sent := drivers.Now()
	reply, err := wire.Register.Call(limited, c.link, &request)
	switch {
	case err == nil:
		c.status.Change(func() { c.status.refusal = nil })
		c.acknowledged(sent, reply)
	case ctx.Err() != nil:
	case isRevoked(err):
		c.revoked(ctx, err)
	case errs.ClassOf(err) == errs.Conflict:
		c.refused(err)
	case errs.ClassOf(err) == errs.Denied:
		c.denied(err)
	case errs.ClassOf(err) == errs.Unavailable || !firstTry:
		c.logger.Debug("cannot register", "error", err)
	default:
		c.logger.Warn("cannot register", "error", err)
	}
	return err
}

// refused follows the servers' word that another agent has the node's ID. This one sends no heartbeat until they accept it.
// A copy of a machine has no mounts, and leaves the original's allocations alone. One that has is about to lose its claims.
func (c *Client) refused(err error) {
	c.mustRegister()
	c.status.Change(func() {
		if isOtherMachine(err) && !isOtherMachine(c.status.refusal) {
			c.logger.Error("the servers refuse this agent, which runs nothing that has a claim; it keeps asking", "error", err)
		} else if c.status.refusal == nil {
			c.logger.Info("cannot register yet", "reason", err)
		}
		c.status.refusal = err
	})
	if !isOtherMachine(err) {
		return
	}
	for _, id := range c.mounts.Users() {
		if known := c.allocs.find(id); known != nil {
			known.Abandon()
		}
	}
}

// denied logs a refusal that only an operator can mend, once.
func (c *Client) denied(err error) {
	c.status.Change(func() {
		if errs.ClassOf(c.status.refusal) != errs.Denied {
			c.logger.Error("the servers refuse this agent", "error", err)
		}
		c.status.refusal = err
	})
}

// revoked ends the work of a purged node, which no server will tell to. It returns only when the context ends.
func (c *Client) revoked(ctx context.Context, err error) {
	c.denied(err)
	if c.StopTasks(ctx) == nil {
		c.logger.Warn("stopped every task and undid every mount, as the node was purged")
	}
	<-ctx.Done()
}

func isRevoked(err error) bool { return errs.ReasonOf(err) == errs.ReasonRevoked }

func isOtherMachine(err error) bool { return errs.ReasonOf(err) == errs.ReasonOtherMachine }

// mustRegister notes that the servers lack the node's registration, or want it again.
func (c *Client) mustRegister() {
	c.status.Change(func() {
		if c.status.registered {
			c.status.registered = false
			c.status.requests++
		}
	})
	c.changed.Notify()
}

func (c *Client) awaitRegistered(ctx context.Context) error {
	return c.status.Await(ctx, func() bool { return c.status.registered })
}
