package volumewatcher

import (
	"context"
	"maps"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// gate is the way to one plugin's controllers. Each plugin has its own, so one that hangs holds up no other.
type gate struct {
	// urgent is for the calls that a task waits for, so that they never queue behind other volumes' slow work.
	urgent, other turns
	unreachable   unreachable // guarded by Watcher.mu
}

func (w *Watcher) gate(plugin structs.PluginID) *gate {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.gateLocked(plugin)
}

func (w *Watcher) gateLocked(plugin structs.PluginID) *gate {
	if w.gates[plugin] == nil {
		limit := max(1, w.settings.For(plugin).MaxConcurrentCalls)
		w.gates[plugin] = &gate{urgent: turns{free: limit}, other: turns{free: limit}}
	}
	return w.gates[plugin]
}

func (g *gate) turnsFor(s *step) *turns {
	if s.beforeAttach || s.kind == structs.StepControllerPublish || s.kind == structs.StepControllerUnpublish {
		return &g.urgent
	}
	return &g.other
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
	come := make(chan struct{}, 1)
	turn := g.other.ask(func() { come <- struct{}{} })
	defer turn.end()
	for !turn.hasCome() {
		if w.sleep(ctx, time.Time{}, come); ctx.Err() != nil {
			return nil, errs.Errorf(errs.Unavailable, "plugin %q is busy: %v", call.Plugin, ctx.Err())
		}
	}

	call.Timeout = w.settings.For(call.Plugin).CallTimeout
	err := errs.Errorf(errs.Unavailable, "plugin %q has no healthy controller", call.Plugin)
	asked := map[structs.NodeID]bool{}
	for {
		w.mu.Lock()
		tried := g.unreachable
		w.mu.Unlock()
		snap := w.cluster.Snapshot()
		instance := preferred(snap, call.Plugin, tried)
		if call.Validate != nil && snap.Plugin(call.Plugin).OnNodeDisks() {
			folder := structs.FolderOf(call.Validate.ExternalID)
			if trouble := snap.FolderTrouble(folder); trouble != "" {
				return nil, errs.Errorf(errs.Unavailable, "it is on %s", trouble)
			}
			instance = snap.FolderController(folder)
		}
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
