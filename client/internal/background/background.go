// Package background gives an owner to the goroutines that a hook keeps across the runs of a task.
package background

import (
	"context"
	"sync"
)

// Group is the work of one hook for one allocation.
type Group struct {
	mu      sync.Mutex
	ctx     context.Context
	end     context.CancelFunc
	running sync.WaitGroup
}

// New returns a group whose Loop has to be the allocation's.
func New() *Group {
	g := &Group{}
	g.ctx, g.end = context.WithCancel(context.Background())
	return g
}

// Go returns a function that ends the work early, and does not wait. Once the group has ended, the work runs here, with a context that has too.
func (g *Group) Go(work func(context.Context)) (stop func()) {
	g.mu.Lock()
	ctx, stop := context.WithCancel(g.ctx)
	ended := ctx.Err() != nil
	if !ended {
		g.running.Go(func() { defer stop(); work(ctx) })
	}
	if g.mu.Unlock(); ended {
		work(ctx)
	}
	return stop
}

// Loop ends the group with the context, and waits for its work.
func (g *Group) Loop(ctx context.Context) {
	<-ctx.Done()
	g.mu.Lock()
	g.end()
	g.mu.Unlock()
	g.running.Wait()
}
