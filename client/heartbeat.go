package client

import (
	"cmp"
	"context"
	"time"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// firstTTL stands until a server has named one.
	firstTTL         = 10 * time.Second
	minHeartbeat     = 10 * time.Millisecond
	renewalsPerLease = 4
	// minHeartbeatTimeout keeps a very short lease from ending every session before it can answer.
	minHeartbeatTimeout = 250 * time.Millisecond
	// pingTimeout is about as long as an election, so a silent leader is left by the time that there is another.
	pingTimeout = 1500 * time.Millisecond
	// leaderRetryHeartbeats is for how many heartbeats the node stays away from a leader that it has left, or cannot reach.
	leaderRetryHeartbeats = 10
)

// heartbeatInterval is half the TTL, or a quarter of the shortest lease.
func (c *Client) heartbeatInterval() time.Duration {
	c.status.Lock()
	ttl := c.status.ttl
	c.status.Unlock()
	if ttl <= 0 {
		ttl = firstTTL
	}
	interval := ttl / 2
	if lease := c.leases.Shortest(); lease > 0 {
		interval = min(interval, lease/renewalsPerLease)
	}
	return max(interval, minHeartbeat)
}

func (c *Client) heartbeat(ctx context.Context) {
	for retry := (backoff{}); c.status.Await(ctx, func() bool { return c.status.refusal == nil }) == nil; {
		began, lease, interval := time.Now(), c.leases.Shortest(), c.heartbeatInterval()
		switch err := c.sendHeartbeat(ctx, lease, max(interval, minHeartbeatTimeout)); {
		case ctx.Err() != nil:
		case err == nil:
			retry = backoff{}
			// The leader counts on the pace of the lease that it was told of, even if that has ended since.
			if interval = c.heartbeatInterval(); lease > 0 {
				interval = min(interval, max(lease/renewalsPerLease, minHeartbeat))
			}
			watch.Until(ctx, c.heartbeatNow, wire.NextHeartbeat(began, interval))
		case callsForRegistration(err):
			c.mustRegister()
			_ = c.awaitRegistered(ctx)
			retry.pause(ctx, maxRetryDelay)
		default:
			// A single failure is no news: the move to a new leader causes one.
			if !retry.since.IsZero() {
				c.missed(err)
			}
			retry.pause(ctx, min(interval/4, maxRetryDelay))
		}
	}
}

func (c *Client) sendHeartbeat(ctx context.Context, lease, timeout time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	session, err := c.link.Session(ctx)
	if err != nil {
		return err
	}
	sent := drivers.Now()
	reply, err := wire.Heartbeat.Call(ctx, session, &wire.HeartbeatRequest{Identity: c.identity, Lease: lease})
	switch {
	case err == nil:
		if reply.Register {
			c.mustRegister()
		}
		c.acknowledged(sent, reply)
	case callsForRegistration(err):
		// Every server would say the same, and a move would end the session's other calls.
	case !session.Closed():
		c.link.Move()
	}
	return err
}

// callsForRegistration reports whether a heartbeat was refused for a reason that only a registration can settle.
func callsForRegistration(err error) bool {
	return errs.ClassOf(err) == errs.NotFound || isRevoked(err)
}

// awaitFreshHeartbeat returns nil once a leader has acknowledged a heartbeat that was sent after this call.
func (c *Client) awaitFreshHeartbeat(ctx context.Context) error {
	since := drivers.Now()
	c.heartbeatNow.Notify()
	for last, changed := c.contact.Last(); last < since && ctx.Err() == nil; last, changed = c.contact.Last() {
		watch.Until(ctx, changed, watch.Never)
	}
	return ctx.Err()
}

func (c *Client) missed(err error) {
	c.status.Change(func() {
		if c.status.heartbeatErr == nil {
			c.logger.Warn("heartbeats are not acknowledged; trying other servers", "error", err)
		}
		c.status.heartbeatErr = err
	})
}

// acknowledged renews the leases, and learns who the servers are.
func (c *Client) acknowledged(sent drivers.BootTime, reply *wire.HeartbeatReply) {
	c.contact.Acknowledged(sent)
	if c.plugins.SetDiskIDTaken(reply.DiskIDTaken) && c.disk != nil {
		c.mustRegister()
	}
	c.status.Change(func() {
		if c.status.heartbeatErr != nil {
			c.logger.Info("in touch with a leader")
		}
		if reply.TTL < cmp.Or(c.status.ttl, firstTTL) {
			c.witnesses.Hurry()
		}
		c.status.ttl, c.status.heartbeatErr = reply.TTL, nil
		if len(reply.Servers) > 0 {
			c.status.leader = reply.Servers[0]
			c.link.SetServers(reply.Servers)
			c.rememberCluster(reply)
		}
	})
}

// followLeader keeps the link at the leader, which answers sooner than a follower.
func (c *Client) followLeader(ctx context.Context) {
	for leader := ""; ctx.Err() == nil; {
		away, cancel := context.WithTimeout(ctx, leaderRetryHeartbeats*c.heartbeatInterval())
		_ = c.status.Await(away, func() bool { return c.status.leader != leader })
		cancel()
		if c.status.Await(ctx, func() bool {
			leader = c.status.leader
			return leader != "" && c.status.heartbeatErr == nil
		}) == nil {
			c.link.Prefer(leader)
		}
	}
}
