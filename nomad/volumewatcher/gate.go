package volumewatcher

import (
	"context"
	"maps"

	"golang.org/x/sync/semaphore"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// gate is the way to one plugin's controllers. Each plugin has its own, so one that hangs holds up no other.
type gate struct {
	turns       *semaphore.Weighted
	unreachable unreachable // guarded by Watcher.mu
}

func (w *Watcher) gate(plugin structs.PluginID) *gate {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.gateLocked(plugin)
}

func (w *Watcher) gateLocked(plugin structs.PluginID) *gate {
	if w.gates[plugin] == nil {
		w.gates[plugin] = &gate{turns: semaphore.NewWeighted(int64(max(1, w.settings.For(plugin).MaxConcurrentCalls)))}
	}
	return w.gates[plugin]
}

// send makes one call, and remembers whether its instance could be reached.
func (w *Watcher) send(ctx context.Context, node structs.NodeID, call *structs.ControllerCall) (*structs.ControllerResult, error) {
	ctx, cancel := context.WithTimeout(ctx, call.Timeout+answerGrace)
	defer cancel()
	result, err := w.cluster.CallController(ctx, node, call)

	w.mu.Lock()
	defer w.mu.Unlock()
	g := w.gateLocked(call.Plugin)
	if missed := errs.ClassOf(err) == errs.Unavailable; missed || !g.unreachable[node].IsZero() {
		tried := unreachable{}
		maps.Copy(tried, g.unreachable)
		if delete(tried, node); missed {
			tried[node] = w.cluster.Now()
		}
		g.unreachable = tried
	}
	return result, err
}

// Ask makes a read-only call, which needs no intent and no worker. It tries each healthy controller once.
func (w *Watcher) Ask(ctx context.Context, call structs.ControllerCall) (*structs.ControllerResult, error) {
	g := w.gate(call.Plugin)
	if err := g.turns.Acquire(ctx, 1); err != nil {
		return nil, errs.Errorf(errs.Unavailable, "plugin %q is busy: %v", call.Plugin, err)
	}
	defer g.turns.Release(1)

	call.Timeout = w.settings.For(call.Plugin).CallTimeout
	err := errs.Errorf(errs.Unavailable, "plugin %q has no healthy controller", call.Plugin)
	asked := map[structs.NodeID]bool{}
	for {
		w.mu.Lock()
		tried := g.unreachable
		w.mu.Unlock()
		instance := preferred(w.cluster.Snapshot(), call.Plugin, tried)
		if instance == nil || asked[instance.Node] {
			return nil, err
		}
		asked[instance.Node], call.Run = true, instance.Run
		var result *structs.ControllerResult
		if result, err = w.send(ctx, instance.Node, &call); errs.ClassOf(err) != errs.Unavailable {
			return result, err
		}
	}
}
