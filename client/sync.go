package client

import (
	"context"
	"time"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/errs"
)

// sync keeps one call open for changes to the node's work. The servers also find the node's session by it.
func (c *Client) sync(ctx context.Context) {
	var retry, leaseRetry backoff
	for cursor := ""; c.awaitRegistered(ctx) == nil; {
		c.contact.Mark()
		reply, err := wire.Sync.Call(ctx, c.link, &wire.SyncRequest{Identity: c.identity, Cursor: cursor})
		if err != nil {
			c.logger.Debug("cannot sync", "error", err)
			if errs.ClassOf(err) == errs.NotFound {
				c.mustRegister()
			}
			// The leader may have changed, and a heartbeat finds the new one.
			if retry.since.IsZero() {
				c.heartbeatNow.Notify()
			}
			retry.pause(ctx, maxRetryDelay/4)
			continue
		}
		retry, cursor = backoff{}, reply.Cursor
		if c.apply(reply) {
			leaseRetry = backoff{}
			continue
		}
		// A lease can start only from a heartbeat, and the word of a server after it.
		if leaseRetry.since.IsZero() {
			leaseRetry.since = time.Now()
		} else {
			leaseRetry.pause(ctx, maxRetryDelay)
		}
		_, acknowledged := c.contact.Last()
		c.heartbeatNow.Notify()
		watch.Until(ctx, acknowledged, watch.Never)
		cursor = ""
	}
}

// apply returns false if an allocation's lease could not be started from the reply.
func (c *Client) apply(reply *wire.SyncReply) (leased bool) {
	before := c.heartbeatInterval()
	c.followOrders(reply)
	leased = c.allocs.apply(reply)
	c.mounts.Update(reply)
	if reply.Full {
		c.services.Repeat()
	}
	if c.heartbeatInterval() < before {
		c.heartbeatNow.Notify()
		c.witnesses.Hurry()
	}
	return leased
}
