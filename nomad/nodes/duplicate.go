package nodes

import (
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// duplicateGrace is how long a heartbeat may still be on its way, and a live agent be without a connection.
	duplicateGrace = time.Second
	// leaderSearch is how long a live agent may take to find a new leader.
	leaderSearch = 4 * time.Second
)

// secondAgent is an agent that asks for a node which another has.
type secondAgent struct {
	run   string
	since time.Time
}

// checkDuplicate refuses a second agent of a node, before that costs an entry. The state can tell machines apart
// that differ. But a copy can look just like its original after a reboot, so the last agent also has to fall silent.
func (hs *heartbeats) checkDuplicate(h *heartbeat, registration *state.RegisterNode) error {
	t := hs.term
	snap, now := t.Snapshot(), t.Now()
	node := snap.Node(registration.Node)
	if node == nil || snap.Format() == 1 {
		return nil
	}
	// A restored backup may not know which agent is the present one.
	if !h.ready || node.Machine.Run == "" || node.Unreported || node.MatchMachine(registration.Machine, registration.Info.Address) == structs.SameKernel {
		return registration.CheckMachine(snap, node)
	}
	if h.secondAgent.run != registration.Machine.Run {
		h.secondAgent = secondAgent{registration.Machine.Run, now}
	}
	bothLive := h.heard.Sub(h.secondAgent.since) > duplicateGrace
	registration.Refused = registration.Refused || bothLive
	if err := registration.CheckMachine(snap, node); err != nil {
		return err
	}
	wouldHaveCalled := h.heard.After(t.Start()) || now.Sub(t.Start()) > leaderSearch
	hungUp := wouldHaveCalled && !t.router.Connected(node) && now.Sub(h.secondAgent.since) > duplicateGrace
	if !hungUp && now.Sub(h.heard) < t.config.MinHeartbeatTTL {
		return errs.Errorf(errs.Conflict, "another agent of node %s was heard a moment ago, and this one waits for it to fall silent", node.ID)
	}
	return nil
}
