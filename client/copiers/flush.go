package copiers

import (
	"context"
	"sync"

	"github.com/pannier-io/pannier/structs"
)

// A flusher has a sender's writer write out what it holds in memory, which it would otherwise do as it stops, for the last round to copy.
type flusher struct {
	run func(context.Context, structs.AllocID) error

	mu sync.Mutex
	// round is the last that has had its flush.
	round int
}

// flushFor returns once the round has had its flush. A failure costs only time, so the move goes on.
func (c *copierTask) flushFor(ctx context.Context, round int) {
	f := &c.flusher
	f.mu.Lock()
	defer f.mu.Unlock()
	if c.config.Shares == "" || round <= f.round {
		return
	}
	f.round = round
	if err := f.run(ctx, c.config.Shares); err != nil && ctx.Err() == nil {
		c.task.Event(eventCopier, "The flush before a round failed: "+err.Error())
	}
}
