package runner

import (
	"context"
	"slices"
	"sync"

	"github.com/pannier-io/pannier/client/hook"
)

// sequence takes an allocation's or a task's hooks through their steps, and knows
// which undo is owed. One goroutine uses it at a time.
type sequence struct {
	hooks []hook.Steps
	// The first owedAfterStop hooks are owed an AfterStop, and likewise for BeforeStop.
	owedAfterStop, owedBeforeStop int
}

// resume is for hooks that an earlier agent has left at an unknown step.
func (s *sequence) resume() { s.owedAfterStop, s.owedBeforeStop = len(s.hooks), len(s.hooks) }

// forward counts a hook before it calls it, as one that fails may have done a part.
func (s *sequence) forward(ctx context.Context, owed *int, step func(i int) error) error {
	for i := range s.hooks {
		if err := ctx.Err(); err != nil {
			return err
		}
		*owed = max(*owed, i+1)
		if err := step(i); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func try(ctx context.Context, step func(context.Context) error) error {
	if step == nil {
		return nil
	}
	return step(ctx)
}

func (s *sequence) beforeStart(ctx context.Context) error {
	return s.forward(ctx, &s.owedAfterStop, func(i int) error { return try(ctx, s.hooks[i].BeforeStart) })
}

func (s *sequence) afterStart(ctx context.Context) error {
	return s.forward(ctx, &s.owedBeforeStop, func(i int) error { return try(ctx, s.hooks[i].AfterStart) })
}

// beforeStop is cut short only with the agent. The end of patience tells the hooks not to wait, and skips none.
func (s *sequence) beforeStop(agent, patience context.Context) {
	for ; s.owedBeforeStop > 0 && agent.Err() == nil; s.owedBeforeStop-- {
		if undo := s.hooks[s.owedBeforeStop-1].BeforeStop; undo != nil {
			undo(patience)
		}
	}
}

// undo does all that is owed, once no process is left.
func (s *sequence) undo(agent context.Context) {
	exited, cancel := context.WithCancel(agent)
	cancel()
	s.beforeStop(agent, exited)
	for ; s.owedAfterStop > 0 && agent.Err() == nil; s.owedAfterStop-- {
		if undo := s.hooks[s.owedAfterStop-1].AfterStop; undo != nil {
			undo(agent)
		}
	}
}

func (s *sequence) close() {
	for _, steps := range slices.Backward(s.hooks) {
		if steps.Close != nil {
			steps.Close()
		}
	}
}

// startLoops returns a function that ends the loops and waits for them.
func (s *sequence) startLoops(ctx context.Context) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	var loops sync.WaitGroup
	for _, steps := range s.hooks {
		if steps.Loop != nil {
			loops.Go(func() { steps.Loop(ctx) })
		}
	}
	return func() { cancel(); loops.Wait() }
}

// untilEither returns a context that ends with the first of two.
func untilEither(parent, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	if other.Err() != nil {
		cancel() // AfterFunc would, but only after a while
	}
	detach := context.AfterFunc(other, cancel)
	return ctx, func() { detach(); cancel() }
}
