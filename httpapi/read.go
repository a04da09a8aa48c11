package httpapi

import (
	"cmp"
	"context"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/errs"
)

// A reader works a reply out from one snapshot. It may be run many times for one request.
type reader func(*call, *state.Snapshot) (any, error)

// reading makes a handler that holds the reply back, if asked to, until what was read has changed.
func reading(read reader) handler {
	return func(c *call) (any, error) {
		after, badIndex := c.number("index")
		wait, badWait := c.duration("wait")
		if err := cmp.Or(badIndex, badWait); err != nil {
			return nil, err
		}
		if after == 0 {
			reply, _, err := c.readOnce(read)
			return reply, err
		}
		if err := c.queries.take(); err != nil {
			return nil, err
		}
		defer c.queries.give()
		return c.readAfter(read, uint64(after), min(cmp.Or(wait, defaultWait), maxWait))
	}
}

func (c *call) readOnce(read reader) (any, *state.Watch, error) {
	watch := c.snapshot().Watch()
	c.w.Header().Del(api.HeaderNextToken)
	reply, err := read(c, watch.Snapshot)
	c.setIndex(watch.Index())
	return reply, watch, err
}

func (c *call) readAfter(read reader, after uint64, wait time.Duration) (any, error) {
	patience, cancel := context.WithTimeout(c.ctx, wait)
	defer cancel()
	for epoch := c.snapshot().Epoch(); ; {
		reply, watch, err := c.readOnce(read)
		// What does not exist yet may be waited for too. After a restore, indexes mean nothing.
		waitable := err == nil || errs.ClassOf(err) == errs.NotFound
		if !waitable || watch.Index() > after || watch.Epoch() != epoch || patience.Err() != nil {
			return reply, err
		}
		_ = watch.Wait(patience) // when time is up, the state as it is then is the reply
		// The token may have been revoked meanwhile.
		if err := cmp.Or(c.ctx.Err(), c.authorize()); err != nil {
			return nil, err
		}
	}
}

func (a *API) snapshot() *state.Snapshot { return a.server.Cluster().Snapshot() }

// jsonNull is a reply whose body is null, where nil would be no body.
var jsonNull = (*struct{})(nil)
