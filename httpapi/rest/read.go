package rest

import (
	"cmp"
	"context"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	defaultWait = 5 * time.Minute
	maxWait     = 10 * time.Minute
)

// A Reader works a reply out from one snapshot. It may be run many times for one request.
type Reader func(*Call, *state.Snapshot) (any, error)

// Reading makes a handler that holds the reply back, if asked to, until what was read has changed.
func Reading(read Reader) Handler {
	return func(c *Call) (any, error) {
		after, badIndex := c.Params.Number("index")
		wait, badWait := c.Params.Duration("wait")
		if err := cmp.Or(badIndex, badWait); err != nil {
			return nil, err
		}
		if after == 0 {
			reply, _, err := c.readOnce(read)
			return reply, err
		}
		if err := c.Queries.Take(); err != nil {
			return nil, err
		}
		defer c.Queries.Give()
		return c.readAfter(read, uint64(after), min(cmp.Or(wait, defaultWait), maxWait))
	}
}

func (c *Call) readOnce(read Reader) (any, *state.Watch, error) {
	watch := c.Snapshot().Watch()
	c.Response.Header().Del(api.HeaderNextToken)
	reply, err := read(c, watch.Snapshot)
	c.SetIndex(watch.Index())
	c.Cost = watch.Cost()
	return reply, watch, err
}

func (c *Call) readAfter(read Reader, after uint64, wait time.Duration) (any, error) {
	waiting, cancel := context.WithTimeout(c.Context, wait)
	defer cancel()
	for epoch := c.Snapshot().Epoch(); ; {
		reply, watch, err := c.readOnce(read)
		// What does not exist yet may be waited for too. After a restore, indexes mean nothing.
		waitable := err == nil || errs.ClassOf(err) == errs.NotFound
		// A call that is cut short has not waited its time, and is to be made again elsewhere.
		timeIsUp := waiting.Err() != nil && c.Context.Err() == nil
		if !waitable || watch.Index() > after || watch.Epoch() != epoch || timeIsUp {
			return reply, err
		}
		_ = watch.Wait(waiting) // when time is up, the state as it is then is the reply
		// The token may have been revoked meanwhile.
		if err := cmp.Or(c.Context.Err(), c.Authorize()); err != nil {
			return nil, err
		}
	}
}

func (a *Agent) Snapshot() *state.Snapshot { return a.Server.Cluster().Snapshot() }

// JSONNull is a reply whose body is null, where nil would be no body.
var JSONNull = (*struct{})(nil)
