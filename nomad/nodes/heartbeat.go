package nodes

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pannier-io/pannier/nomad/routing"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/witness"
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
	heard time.Time
	// acknowledged is the last acknowledgement in Unix nanoseconds, or zero. It needs no lock.
	acknowledged atomic.Int64
	// At deadline the node is down. alarm is when the timer fires, which is sooner if patience is.
	deadline, alarm time.Time
	// patience, unless it is zero, is the silence after which the node is suspected, and an inquiry may give it up.
	patience  time.Duration
	suspected bool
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
	return hs.term.config.timeout()
}

// expectAll gives each ready node time to find the new leader. A holder's witnesses may cut that short.
func (hs *heartbeats) expectAll() {
	t := hs.term
	for node := range t.Snapshot().Nodes(state.Page{}) {
		if node.Status == structs.NodeReady {
			h := hs.lock(node.ID)
			h.ready, h.heard = true, hs.term.Start()
			if node.Witnesses != nil {
				h.patience = min(leaderSearch, hs.timeout())
			}
			hs.arm(node.ID, h, max(t.config.FailoverHeartbeatTTL, hs.timeout()))
			hs.unlock(node.ID, h)
		} else if node.Witnessed() {
			t.inquiries.open(node.ID)
		}
	}
}

func (hs *heartbeats) arm(id structs.NodeID, h *heartbeat, wait time.Duration) {
	if h.deadline, h.suspected = time.Now().Add(wait), false; h.patience > 0 {
		wait = min(wait, h.patience)
	}
	hs.setAlarm(id, h, wait)
}

func (hs *heartbeats) setAlarm(id structs.NodeID, h *heartbeat, wait time.Duration) {
	h.alarm = time.Now().Add(wait)
	if h.timer == nil {
		h.timer = time.AfterFunc(wait, func() { hs.term.Go(func() { hs.expire(id) }) })
	} else {
		h.timer.Reset(wait)
	}
}

// acknowledge returns nil if the node's heartbeat may be acknowledged. registration is nil for a plain one, which names its shortest lease.
func (hs *heartbeats) acknowledge(ctx context.Context, id structs.NodeID, lease time.Duration, registration *state.RegisterNode) error {
	t := hs.term
	// A commit proves leadership too.
	if registration == nil {
		if err := t.Verify(ctx); err != nil {
			return err
		}
	}
	return t.Do(func() error { return hs.renew(ctx, id, lease, registration) })
}

func (hs *heartbeats) renew(ctx context.Context, id structs.NodeID, lease time.Duration, registration *state.RegisterNode) error {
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
	// A registration names no lease, so the last heartbeat's stands.
	if registration == nil || h.acknowledged.Load() == 0 {
		h.patience = 0
	}
	if lease > 0 {
		h.patience = lease + witness.LeaseGrace
	}
	h.ready, h.heard = true, t.Now()
	h.acknowledged.Store(h.heard.UnixNano())
	hs.arm(id, h, hs.timeout())
	return nil
}

func (hs *heartbeats) expire(id structs.NodeID) {
	h := hs.lock(id)
	down := hs.overdue(id, h) && hs.markDown(id, h) == nil
	if hs.unlock(id, h); down {
		hs.hangUp(id)
	}
}

// overdue reports whether the node is to be marked down now. If not, it sets the timer again.
func (hs *heartbeats) overdue(id structs.NodeID, h *heartbeat) bool {
	t, late, left := hs.term, time.Since(h.alarm), time.Until(h.deadline)
	var away time.Duration
	if node := t.Snapshot().Node(id); node != nil && node.Away() {
		away = node.Absence.End(t.Start()).Sub(t.Now())
	}
	switch {
	case h.timer == nil || late < 0:
	case h.ready && late > stallLimit:
		hs.arm(id, h, max(left, hs.timeout()))
	case away > 0:
		h.patience = 0
		hs.arm(id, h, max(left, away))
	case left > 0:
		h.suspected = true
		hs.setAlarm(id, h, left)
		t.inquiries.open(id)
	default:
		return true
	}
	return false
}

// suspicion returns when the node was last heard, and whether that is too long ago although it is not down yet.
func (hs *heartbeats) suspicion(id structs.NodeID) (heard time.Time, suspected bool) {
	h := hs.lock(id)
	defer hs.unlock(id, h)
	return h.heard, h.suspected
}

// markDownEarly returns an errs.Stale if the node has been heard since.
func (hs *heartbeats) markDownEarly(id structs.NodeID, heard time.Time) error {
	h := hs.lock(id)
	err := errs.Errorf(errs.Stale, "node %s has been heard, or is down already", id.Short())
	if h.suspected && h.heard.Equal(heard) {
		err = hs.markDown(id, h)
	}
	if hs.unlock(id, h); err == nil {
		hs.term.Go(func() { hs.hangUp(id) })
	}
	return err
}

func (hs *heartbeats) markDown(id structs.NodeID, h *heartbeat) error {
	t := hs.term
	h.ready, h.suspected, h.patience = false, false, 0
	_, err := t.Commit(t.Context(), &state.MarkNodeDown{Node: id, LastHeard: h.heard})
	if err != nil && errs.ClassOf(err) != errs.NotFound {
		t.config.Logger.Warn("cannot mark a node down", "node", id, "error", err)
		hs.arm(id, h, expiryRetry)
		return err
	}
	h.timer.Stop()
	h.timer = nil
	t.metrics.markedDown.Inc()
	t.config.Logger.Warn("node missed its heartbeats, and is down", "node", id, "last_heard", h.heard)
	return nil
}

func (hs *heartbeats) hangUp(id structs.NodeID) {
	if node := hs.term.Snapshot().Node(id); node != nil && node.Status == structs.NodeDown {
		hs.term.router.HangUp(hs.term.Context(), routing.AddressOf(node))
	}
}

// unheard counts the ready nodes that have missed a heartbeat, or have yet to find this leader.
func (hs *heartbeats) unheard() (count int) {
	limit := hs.term.Now().Add(-hs.term.config.MinHeartbeatTTL).UnixNano()
	hs.mu.Lock()
	defer hs.mu.Unlock()
	for _, h := range hs.nodes {
		if h.acknowledged.Load() < limit {
			count++
		}
	}
	return count
}

// stop is called once the term's work has ended.
func (hs *heartbeats) stop() {
	for _, h := range hs.nodes {
		h.timer.Stop()
	}
}
