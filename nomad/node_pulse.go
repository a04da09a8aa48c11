package nomad

import (
	"context"
	"sync"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// stallLimit is how late a timer may fire before the leader blames itself, not the node.
	stallLimit = time.Second
	// expiryRetry is the wait after a failure to commit that a node is down.
	expiryRetry = time.Second
)

// pulses times the heartbeats of the nodes that are ready.
//
// A lease is safe only if no heartbeat is acknowledged after the LastHeard of a
// node that is committed as down. So each node has a lock, which is held from
// deciding on a change of status until that is committed.
type pulses struct {
	term *term

	mu    sync.Mutex
	nodes map[structs.NodeID]*pulse
}

type pulse struct {
	mu sync.Mutex
	// ready is true while the node is committed as ready, and no expiry has been decided since.
	ready bool
	// heard is the last acknowledgement, or the election.
	heard    time.Time
	deadline time.Time
	// timer is nil until the node has been ready.
	timer *time.Timer
	// gone is true once the pulse is no longer in the map.
	gone  bool
	rival rival
}

func newPulses(t *term) *pulses { return &pulses{term: t, nodes: map[structs.NodeID]*pulse{}} }

// lock returns the node's pulse, locked. It makes one that is not ready if there is none.
func (ps *pulses) lock(id structs.NodeID) *pulse {
	for {
		ps.mu.Lock()
		p := ps.nodes[id]
		if p == nil {
			p = &pulse{}
			ps.nodes[id] = p
		}
		ps.mu.Unlock()
		p.mu.Lock()
		if !p.gone {
			return p
		}
		p.mu.Unlock()
	}
}

// unlock also drops a pulse that has nothing to time.
func (ps *pulses) unlock(id structs.NodeID, p *pulse) {
	defer p.mu.Unlock()
	if p.gone = p.timer == nil; p.gone {
		ps.mu.Lock()
		defer ps.mu.Unlock()
		delete(ps.nodes, id)
	}
}

func (ps *pulses) patience() time.Duration {
	return ps.term.server.config.MinHeartbeatTTL + ps.term.server.config.HeartbeatGrace
}

// expectAll gives each ready node time to find the new leader.
func (ps *pulses) expectAll() {
	s := ps.term.server
	for node := range s.State().Snapshot().Nodes(state.Page{}) {
		if node.Status == structs.NodeReady {
			p := ps.lock(node.ID)
			p.ready, p.heard = true, ps.term.since()
			ps.arm(node.ID, p, max(s.config.FailoverHeartbeatTTL, ps.patience()))
			ps.unlock(node.ID, p)
		}
	}
}

func (ps *pulses) arm(id structs.NodeID, p *pulse, wait time.Duration) {
	p.deadline = time.Now().Add(wait)
	if p.timer == nil {
		p.timer = time.AfterFunc(wait, func() { ps.term.spawn(func() { ps.expire(id) }) })
	} else {
		p.timer.Reset(wait)
	}
}

// beat returns nil if the node's heartbeat may be acknowledged. registration is nil for a plain one.
func (ps *pulses) beat(ctx context.Context, id structs.NodeID, registration *state.RegisterNode) error {
	t := ps.term
	// A commit proves leadership too.
	if registration == nil {
		if err := t.verifier.verify(ctx); err != nil {
			return err
		}
	}
	if !t.enter() {
		return errNotLeader
	}
	defer t.work.Done()
	p := ps.lock(id)
	defer ps.unlock(id, p)
	var err error
	if registration != nil {
		if err = ps.checkRival(p, registration); err == nil {
			_, err = t.commit(ctx, registration)
		}
	} else if !p.ready {
		_, err = t.commit(ctx, &state.MarkNodeReady{Node: id})
	}
	if err != nil {
		return err
	}
	p.ready, p.heard = true, t.now()
	ps.arm(id, p, ps.patience())
	return nil
}

func (ps *pulses) expire(id structs.NodeID) {
	if node := ps.markDown(id); node != nil {
		ps.term.server.hangUp(ps.term.ctx, addressOf(node))
	}
}

// markDown returns the node if its time was up, and it is now committed as down.
func (ps *pulses) markDown(id structs.NodeID) *structs.Node {
	t, s := ps.term, ps.term.server
	p := ps.lock(id)
	defer ps.unlock(id, p)
	switch late := time.Since(p.deadline); {
	case p.timer == nil || late < 0:
		return nil
	case p.ready && late > stallLimit:
		ps.arm(id, p, ps.patience())
		return nil
	}
	p.ready = false
	_, err := t.commit(t.ctx, &state.MarkNodeDown{Node: id, LastHeard: p.heard})
	if err != nil && errs.ClassOf(err) != errs.NotFound {
		s.logger.Warn("cannot mark a node down", "node", id, "error", err)
		ps.arm(id, p, expiryRetry)
		return nil
	}
	p.timer = nil
	s.metrics.missedHeartbeats.Inc()
	s.logger.Warn("node missed its heartbeats, and is down", "node", id, "last_heard", p.heard)
	return s.State().Snapshot().Node(id)
}

// stop is called once the term's work has ended.
func (ps *pulses) stop() {
	for _, p := range ps.nodes {
		p.timer.Stop()
	}
}
