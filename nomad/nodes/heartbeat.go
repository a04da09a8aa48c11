package nodes

import (
	"context"
	"sync"
	"time"

	"github.com/pannier-io/pannier/nomad/routing"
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

// heartbeats times the heartbeats of the nodes that are ready.
//
// A lease is safe only if no heartbeat is acknowledged after the LastHeard of a
// node that is committed as down. So each node has a lock, which is held from
// deciding on a change of status until that is committed.
type heartbeats struct {
	term *tracker

	mu    sync.Mutex
	nodes map[structs.NodeID]*heartbeat
}

type heartbeat struct {
	mu sync.Mutex
	// ready is true while the node is committed as ready, and no expiry has been decided since.
	ready bool
	// heard is the last acknowledgement, or the election.
	heard    time.Time
	deadline time.Time
	// timer is nil until the node has been ready.
	timer *time.Timer
	// gone is true once the heartbeat is no longer in the map.
	gone        bool
	secondAgent secondAgent
}

func newHeartbeats(t *tracker) *heartbeats {
	return &heartbeats{term: t, nodes: map[structs.NodeID]*heartbeat{}}
}

// lock returns the node's heartbeat, locked. It makes one that is not ready if there is none.
func (hs *heartbeats) lock(id structs.NodeID) *heartbeat {
	for {
		hs.mu.Lock()
		h := hs.nodes[id]
		if h == nil {
			h = &heartbeat{}
			hs.nodes[id] = h
		}
		hs.mu.Unlock()
		h.mu.Lock()
		if !h.gone {
			return h
		}
		h.mu.Unlock()
	}
}

// unlock also drops a heartbeat that has nothing to time.
func (hs *heartbeats) unlock(id structs.NodeID, h *heartbeat) {
	defer h.mu.Unlock()
	if h.gone = h.timer == nil; h.gone {
		hs.mu.Lock()
		defer hs.mu.Unlock()
		delete(hs.nodes, id)
	}
}

func (hs *heartbeats) timeout() time.Duration {
	return hs.term.config.MinHeartbeatTTL + hs.term.config.HeartbeatGrace
}

// expectAll gives each ready node time to find the new leader.
func (hs *heartbeats) expectAll() {
	t := hs.term
	for node := range t.Snapshot().Nodes(state.Page{}) {
		if node.Status == structs.NodeReady {
			h := hs.lock(node.ID)
			h.ready, h.heard = true, hs.term.Start()
			hs.arm(node.ID, h, max(t.config.FailoverHeartbeatTTL, hs.timeout()))
			hs.unlock(node.ID, h)
		}
	}
}

func (hs *heartbeats) arm(id structs.NodeID, h *heartbeat, wait time.Duration) {
	h.deadline = time.Now().Add(wait)
	if h.timer == nil {
		h.timer = time.AfterFunc(wait, func() { hs.term.Go(func() { hs.expire(id) }) })
	} else {
		h.timer.Reset(wait)
	}
}

// acknowledge returns nil if the node's heartbeat may be acknowledged. registration is nil for a plain one.
func (hs *heartbeats) acknowledge(ctx context.Context, id structs.NodeID, registration *state.RegisterNode) error {
	t := hs.term
	// A commit proves leadership too.
	if registration == nil {
		if err := t.Verify(ctx); err != nil {
			return err
		}
	}
	return t.Do(func() error { return hs.renew(ctx, id, registration) })
}

func (hs *heartbeats) renew(ctx context.Context, id structs.NodeID, registration *state.RegisterNode) error {
	t := hs.term
	h := hs.lock(id)
	defer hs.unlock(id, h)
	var err error
	if registration != nil {
		if err = hs.checkDuplicate(h, registration); err == nil {
			_, err = t.Commit(ctx, registration)
		}
	} else if !h.ready {
		_, err = t.Commit(ctx, &state.MarkNodeReady{Node: id})
	}
	if err != nil {
		return err
	}
	h.ready, h.heard = true, t.Now()
	hs.arm(id, h, hs.timeout())
	return nil
}

func (hs *heartbeats) expire(id structs.NodeID) {
	if node := hs.markDown(id); node != nil {
		hs.term.router.HangUp(hs.term.Context(), routing.AddressOf(node))
	}
}

// markDown returns the node if its time was up, and it is now committed as down.
func (hs *heartbeats) markDown(id structs.NodeID) *structs.Node {
	t := hs.term
	h := hs.lock(id)
	defer hs.unlock(id, h)
	switch late := time.Since(h.deadline); {
	case h.timer == nil || late < 0:
		return nil
	case h.ready && late > stallLimit:
		hs.arm(id, h, hs.timeout())
		return nil
	}
	h.ready = false
	_, err := t.Commit(t.Context(), &state.MarkNodeDown{Node: id, LastHeard: h.heard})
	if err != nil && errs.ClassOf(err) != errs.NotFound {
		t.config.Logger.Warn("cannot mark a node down", "node", id, "error", err)
		hs.arm(id, h, expiryRetry)
		return nil
	}
	h.timer = nil
	t.markedDown.Inc()
	t.config.Logger.Warn("node missed its heartbeats, and is down", "node", id, "last_heard", h.heard)
	return t.Snapshot().Node(id)
}

// stop is called once the term's work has ended.
func (hs *heartbeats) stop() {
	for _, h := range hs.nodes {
		h.timer.Stop()
	}
}
