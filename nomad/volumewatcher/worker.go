package volumewatcher

import (
	"context"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// answerGrace is how long after a call's time-out its node gets to say so itself.
const answerGrace = 5 * time.Second

// worker does the work of one volume, one step at a time, and ends when there is none.
type worker struct {
	*Watcher
	term    *term
	key     structs.VolumeKey
	changed chan struct{}
	plugin  structs.PluginID // guarded by Watcher.mu
	// turn is nil unless the worker has asked for one.
	turn *turn
}

func (w *worker) wake() {
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *worker) run() {
	ctx := w.term.ctx
	defer w.leaveGate()
	var refused *structs.Failure
	for ctx.Err() == nil {
		v := w.look()
		d := v.next()
		if d.due == nil {
			w.leaveGate()
			if d.idle && w.retire() {
				return
			}
			w.sleep(ctx, d.wake, w.changed)
			continue
		}
		if !w.mayTake(v, d.due) {
			// A release may become due meanwhile, and has a queue of its own.
			w.sleep(ctx, d.wake, w.changed)
			continue
		}
		err := w.take(ctx, v, d.due)
		if err == nil || ctx.Err() != nil {
			refused = nil
			continue
		}
		// Losing one race with another entry is normal. Anything more must not become a storm.
		refused = structs.Failed(refused, err, w.cluster.Now(), w.jitter())
		if refused.Attempts > 1 || refused.Err.Class != errs.Stale {
			w.logger.Warn("could not commit a step", "volume", w.key.String(), "step", d.due.kind, "error", err)
			w.leaveGate()
			w.sleep(ctx, refused.NextTry, nil)
		}
	}
}

// look takes a fresh snapshot, which includes the worker's last write.
func (w *worker) look() *view {
	select {
	case <-w.changed:
	default:
	}
	v := newView(w.cluster.Snapshot(), w.key, Conditions{Settings: w.settings, Now: w.cluster.Now(), LeaderSince: w.term.since})
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.plugin != v.plugin {
		// The plugin may have changed between the snapshot and now, unseen by wakePlugin.
		w.plugin = v.plugin
		w.wake()
	}
	v.unreachable = w.gateLocked(v.plugin).unreachable
	return v
}

// retire ends the worker, unless an entry has touched the volume since it looked.
func (w *worker) retire() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.changed) > 0 {
		return false
	}
	delete(w.term.workers, w.key)
	return true
}

// mayTake reports whether the step needs no turn at the gate, or has it. If not, the worker is woken when it does.
func (w *worker) mayTake(v *view, s *step) bool {
	if s.command != nil || s.kind == structs.StepNodeExpand {
		w.leaveGate()
		return true
	}
	if queue := w.gate(v.plugin).turnsFor(s); w.turn == nil || w.turn.of != queue {
		w.leaveGate()
		w.turn = queue.ask(w.wake)
	}
	return w.turn.hasCome()
}

// take carries out one step. Its error is from a commit: a plugin's is recorded instead.
func (w *worker) take(ctx context.Context, v *view, s *step) error {
	switch {
	case s.command != nil:
		_, err := w.cluster.Commit(ctx, s.command)
		return err
	case s.kind == structs.StepNodeExpand:
		return w.expandOnNode(ctx, v, s)
	}
	defer w.leaveGate()
	return w.callController(ctx, v, s)
}

func (w *worker) leaveGate() {
	if w.turn != nil {
		w.turn.end()
		w.turn = nil
	}
}

func (w *worker) callController(ctx context.Context, v *view, s *step) error {
	intent := v.intent(s)
	begun, err := w.cluster.Commit(ctx, intent)
	if err != nil {
		return err
	}
	call := request(w.cluster.Snapshot(), intent, begun.Index, s.instance)
	if call == nil {
		return errs.Errorf(errs.Stale, "the intent was withdrawn")
	}
	result, err := w.send(ctx, s.instance.Node, call)
	w.leaveGate()
	if ctx.Err() != nil {
		return ctx.Err() // the intent stays open, and the next leader settles it
	}
	_, err = w.cluster.Commit(ctx, outcome(s, call, result, err, w.cluster.Now(), w.jitter()))
	return err
}

func (w *worker) expandOnNode(ctx context.Context, v *view, s *step) error {
	call := v.nodeExpandCall(s)
	limited, cancel := context.WithTimeout(ctx, call.Timeout+answerGrace)
	defer cancel()
	err := w.cluster.ExpandOnNode(limited, s.node, call)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	_, err = w.cluster.Commit(ctx, v.growthOutcome(s, err, w.cluster.Now(), w.jitter()))
	return err
}
