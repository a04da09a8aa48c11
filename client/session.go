package client

import (
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"time"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
)

const (
	callTimeout = 15 * time.Second

	quickestRetry = 10 * time.Millisecond
	slowestRetry  = time.Second
)

// standing is how the node stands with the servers.
type standing struct {
	watch.Monitor
	// registered is true if the servers have this run's registration, and have not asked for another.
	registered bool
	// requests counts the times that they have asked.
	requests int
	ttl      time.Duration
	// leader is the address of the last one to answer.
	leader string
	// trouble is the last heartbeat's error.
	trouble error
}

// Health returns nil if the node is registered, and its last heartbeat was acknowledged.
func (c *Client) Health() error {
	c.standing.Lock()
	defer c.standing.Unlock()
	if c.standing.trouble == nil && !c.standing.registered {
		return errors.New("the node has not registered with a server yet")
	}
	return c.standing.trouble
}

// backoff paces the retries of one loop. The zero value has not failed.
type backoff struct{ since time.Time }

// pause waits a tenth of the time spent failing, so that a short outage is followed by a short wait.
func (b *backoff) pause(ctx context.Context, limit time.Duration) {
	if b.since.IsZero() {
		b.since = time.Now()
	}
	wait := min(max(time.Since(b.since)/10, quickestRetry), limit)
	watch.Sleep(ctx, wait-rand.N(wait/4+1))
}

// keepRegistered registers on start, when the node or its plugins change, and when a server asks.
func (c *Client) keepRegistered(ctx context.Context) {
	var last *wire.RegisterRequest
	for retry := (backoff{}); ctx.Err() == nil; {
		c.standing.Lock()
		registered, requests := c.standing.registered, c.standing.requests
		c.standing.Unlock()
		request := &wire.RegisterRequest{Identity: c.identity, Info: c.node.get().Info, Plugins: c.plugins.List()}
		if registered && reflect.DeepEqual(request, last) {
			watch.Until(ctx, c.changed, watch.Never)
			continue
		}
		if last = request; c.register(ctx, *request, retry.since.IsZero()) != nil {
			last = nil
			retry.pause(ctx, slowestRetry)
			continue
		}
		retry = backoff{}
		c.standing.Change(func() { c.standing.registered = c.standing.requests == requests })
	}
}

func (c *Client) register(ctx context.Context, request wire.RegisterRequest, firstTry bool) error {
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	request.Mounts = c.mounts.List()
	sent := drivers.Now()
	reply, err := wire.Register.Call(limited, c.link, &request)
	switch {
	case err == nil:
		c.acknowledged(sent, reply)
	case ctx.Err() != nil:
	case structs.ClassOf(err) == structs.ErrUnavailable || !firstTry:
		c.logger.Debug("cannot register", "error", err)
	default:
		c.logger.Warn("cannot register", "error", err)
	}
	return err
}

// mustRegister notes that the servers lack the node's registration, or want it again.
func (c *Client) mustRegister() {
	c.standing.Change(func() {
		if c.standing.registered {
			c.standing.registered = false
			c.standing.requests++
		}
	})
	c.changed.Ring()
}

func (c *Client) awaitRegistered(ctx context.Context) error {
	return c.standing.Await(ctx, func() bool { return c.standing.registered })
}
