// Package cores is the hook that gives a task the processors that it has reserved, and keeps the node's other tasks off them.
package cores

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/structs"
)

type node struct {
	all []int

	// mu is held while tasks are moved, so that the last word is the newest.
	mu       sync.Mutex
	reserved map[structs.AllocID][]int
	// used is false until the agent has seen a reservation. No task has been moved until then.
	used    bool
	sharers map[*sharer]bool
}

// A sharer is a running task that has reserved none.
type sharer struct {
	task hook.Task
	// on is what it was last held to, or nil if that is not known.
	on []int
}

// Hook takes the processors that tasks may run on.
func Hook(all []int) hook.Hook {
	n := &node{all: all, reserved: map[structs.AllocID][]int{}, sharers: map[*sharer]bool{}}
	return hook.Hook{Alloc: func(handle hook.Alloc) (steps hook.AllocSteps) {
		alloc := handle.Current()
		if len(alloc.Cores) > 0 {
			steps.BeforeStart = func(ctx context.Context) error {
				n.change(ctx, func() { n.reserved[alloc.ID], n.used = alloc.Cores, true })
				return nil
			}
			steps.AfterStop = func(ctx context.Context) { n.change(ctx, func() { delete(n.reserved, alloc.ID); n.used = true }) }
		}
		steps.Task = func(task hook.Task) hook.TaskSteps {
			if own := alloc.CoresOf(task.Config()); own != nil {
				return hook.TaskSteps{Prepare: func(_ context.Context, plan *hook.Plan) error { plan.Spec.Limits.Cores = own; return nil }}
			}
			return n.sharerSteps(&sharer{task: task})
		}
		return steps
	}}
}

func (n *node) sharerSteps(s *sharer) hook.TaskSteps {
	return hook.TaskSteps{
		Prepare: func(ctx context.Context, plan *hook.Plan) error {
			n.change(ctx, func() {
				if s.on = n.shared(); len(n.reserved) > 0 {
					plan.Spec.Limits.Cores = s.on
				}
			})
			return nil
		},
		Steps: hook.Steps{
			AfterStart: func(ctx context.Context) error { n.change(ctx, func() { n.sharers[s] = true }); return nil },
			AfterStop:  func(ctx context.Context) { n.change(ctx, func() { delete(n.sharers, s) }) },
		},
	}
}

// shared is never empty: a copier asks for no processor, and has to run somewhere.
func (n *node) shared() []int {
	free := slices.Clone(n.all)
	for _, cores := range n.reserved {
		free = slices.DeleteFunc(free, func(core int) bool { return slices.Contains(cores, core) })
	}
	if len(free) == 0 {
		return n.all
	}
	return free
}

// change applies the edit, and then moves each sharer that is not where it should be.
func (n *node) change(ctx context.Context, edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if edit(); !n.used {
		return
	}
	shared := n.shared()
	for s := range n.sharers {
		if slices.Equal(s.on, shared) {
			continue
		}
		s.on = shared
		if err := s.task.Pin(ctx, shared); err != nil && !errors.Is(err, drivers.ErrNotRunning) && ctx.Err() == nil {
			s.task.Logger().Warn("cannot keep the task to the processors that no other has reserved", "error", err)
		}
	}
}
