package nomad

import (
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// rivalPatience is how long a heartbeat may still be on its way, and a live agent be without a connection.
	rivalPatience = time.Second
	// leaderSearch is how long a live agent may take to find a new leader.
	leaderSearch = 4 * time.Second
)

// rival is an agent that asks for a node which another has.
type rival struct {
	run   string
	since time.Time
}

// checkRival refuses a second agent of a node, before that costs an entry. The state can tell machines apart
// that differ. But a copy can look just like its original after a reboot, so the last agent also has to fall silent.
func (ps *pulses) checkRival(p *pulse, registration *state.RegisterNode) error {
	t := ps.term
	snap, now := t.server.State().Snapshot(), t.now()
	node := snap.Node(registration.Node)
	if node == nil || snap.Format() == 1 {
		return nil
	}
	// A restored backup may not know which agent is the present one.
	if !p.ready || node.Machine.Run == "" || node.Unreported || node.MatchMachine(registration.Machine, registration.Info.Address) == structs.SameKernel {
		return registration.CheckMachine(snap, node)
	}
	if p.rival.run != registration.Machine.Run {
		p.rival = rival{registration.Machine.Run, now}
	}
	bothLive := p.heard.Sub(p.rival.since) > rivalPatience
	registration.Refused = registration.Refused || bothLive
	if err := registration.CheckMachine(snap, node); err != nil {
		return err
	}
	wouldHaveCalled := p.heard.After(t.since()) || now.Sub(t.since()) > leaderSearch
	hungUp := wouldHaveCalled && t.server.routes.get(addressOf(node)) == nil && now.Sub(p.rival.since) > rivalPatience
	if !hungUp && now.Sub(p.heard) < t.server.config.MinHeartbeatTTL {
		return errs.Errorf(errs.Conflict, "another agent of node %s was heard a moment ago, and this one waits for it to fall silent", node.ID)
	}
	return nil
}
