package volumewatcher

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// pause is a node's record of one.
type pause struct {
	request wire.PauseRequest
	// agent and run are those that it began under.
	agent *agent
	run   int
	// open is true until it has ended, and `after` has run.
	open   bool
	broken string
	since  time.Time
	reply  *wire.ResumeReply
}

// Pause implements backups.Nodes.
func (l *leader) Pause(ctx context.Context, id structs.NodeID, r *wire.PauseRequest) error {
	_, err := l.callNode(ctx, id, callTimeout, func(n *node, reply func(*structs.ControllerResult, error)) { reply(nil, n.pause(r)) })
	return err
}

// Resume implements backups.Nodes.
func (l *leader) Resume(ctx context.Context, id structs.NodeID, r *wire.ResumeRequest) (said *wire.ResumeReply, err error) {
	_, err = l.callNode(ctx, id, callTimeout, func(n *node, reply func(*structs.ControllerResult, error)) {
		said = n.resume(r)
		reply(nil, nil)
	})
	return said, err
}

func (n *node) pause(r *wire.PauseRequest) error {
	w, a := n.w, n.alloc(r.Alloc)
	if a == nil || !a.running {
		return errs.Errorf(errs.NotFound, "it is not running")
	}
	switch p := a.pauses[r.ID]; {
	case p != nil && a.holds(p):
		return nil
	case p != nil:
		return errs.Errorf(errs.Final, "the pause is over")
	case slices.ContainsFunc(slices.Collect(maps.Values(a.pauses)), a.holds):
		return errs.Errorf(errs.Busy, "another pause is open")
	}
	p := a.addPause(r.ID, &pause{request: *r, agent: n.agent, run: a.runs, open: true, since: w.now})
	if len(r.Before) > 0 && (w.beforeFails || w.chance(w.faultRate/4)) {
		a.endPause(p, "`before` failed")
		return errs.Errorf(errs.Final, "`before` failed")
	}
	w.note("task %s is paused for %s (frozen: %v)", a.id.Short(), r.ID, r.Freeze)
	w.after(r.Limit, func() { a.endPause(p, "it reached max_pause") })
	return nil
}

func (n *node) resume(r *wire.ResumeRequest) *wire.ResumeReply {
	a := n.alloc(r.Alloc)
	if a == nil {
		return &wire.ResumeReply{Broken: "the allocation has ended"}
	}
	p := a.pauses[r.ID]
	if p == nil {
		p = a.addPause(r.ID, &pause{broken: "it never began"})
	}
	if p.reply == nil {
		p.reply = &wire.ResumeReply{Held: a.holds(p), Broken: p.broken, Frozen: n.w.now.Sub(p.since)}
		a.endPause(p, "")
	}
	return p.reply
}

func (a *nodeAlloc) addPause(id string, p *pause) *pause {
	if a.pauses == nil {
		a.pauses = map[string]*pause{}
	}
	a.pauses[id] = p
	return p
}

// holds reports whether the pause is unbroken. It ends one whose agent or task has gone.
func (a *nodeAlloc) holds(p *pause) bool {
	if p.agent != a.n.agent || p.run != a.runs || !a.running || a.stopping {
		a.endPause(p, "the agent or the task has ended")
	}
	return p.open
}

func (a *nodeAlloc) endPause(p *pause, broken string) {
	if p.open {
		a.n.w.note("the pause of task %s ends: %s", a.id.Short(), broken)
		p.open, p.broken = false, broken
		a.write()
	}
}

// writeCounts says, by the disk's ID, how much has been written to it.
type writeCounts map[string]int

// instant is what had been written when some data began to be read, and when that was done.
type instant struct{ from, to writeCounts }

// write is what a task that is not frozen does all the time. It is counted as the task starts, as it thaws, and whenever anyone looks.
func (a *nodeAlloc) write() {
	w := a.n.w
	for _, p := range a.pauses {
		if p.open && p.request.Freeze && p.agent == a.n.agent && p.run == a.runs && !a.stopping {
			return
		}
	}
	for _, m := range a.mounts {
		if (w.takesBackups || w.moves) && !a.copies && w.writes(a, m) {
			w.written[m.disk]++
		}
	}
}

func (w *world) countWrites() writeCounts {
	for _, n := range w.nodes {
		for _, a := range n.allocs {
			a.write()
		}
	}
	return maps.Clone(w.written)
}
