package structs

import (
	"slices"
	"time"
)

// Peer is where other nodes reach a node, and the public key by which they know it. The zero value is nowhere.
type Peer struct{ Address, Key string }

// Witnesses are the nodes that renew one node's leases, and tell the leader whether it lives. Package witness has the rules.
type Witnesses struct {
	// Wanted are the leader's choice. Reached and Unreached are those of them of which the node has said so.
	Wanted, Reached, Unreached []NodeID
	// Voters are those that count. While Joint, Next are about to, and a renewal takes a majority of each.
	Voters, Next []NodeID
	Joint        bool
	// Version is the entry that last made the row Joint or Unknown. The node has to acknowledge it.
	Version uint64
	// Changed is when it last did. No former voters renewed anything after that.
	Changed time.Time
	// Displaced are those whose node ID has passed to another machine, which cannot speak for the first.
	Displaced []NodeID
	// Unknown is true from the restore of a backup until the node has given up whichever witnesses it had.
	Unknown bool

	// Revocation is the last entry that revoked the leases. That is in force, and the rest is set, only while the node is down.
	Revocation uint64
	Revoked    bool
	// LastGrant is set once too few voters are left to renew. No renewal by them runs from later.
	LastGrant time.Time
	// FoundDead is when the voters last failed to reach the machine.
	FoundDead time.Time
}

// Members returns all that have a part, in order. The receiver may be nil.
func (w *Witnesses) Members() []NodeID {
	if w == nil {
		return nil
	}
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(w.Wanted, w.Voters, w.Next))))
}

// Witnessed reports whether the node has witnesses that count.
func (n *Node) Witnessed() bool { return n.Witnesses != nil && len(n.Witnesses.Voters) > 0 }

// CanWitness reports whether the node, which may be nil, is fit to be a witness.
func (n *Node) CanWitness() bool {
	return n != nil && n.Status == NodeReady && !n.OutOfService && n.Has(FeatureWitnesses)
}

// Drained reports whether the node has been emptied, and takes no more work.
func (n *Node) Drained() bool {
	return n.Ineligible && n.Drain == nil && n.LastDrain != nil && n.LastDrain.Status == DrainComplete
}

// NeedsWitnesses reports whether the claim's fence may rest on its node's witnesses.
func (c *Claim) NeedsWitnesses() bool {
	return c.State <= ClaimUnpublishing && (c.Access.ExclusiveWriter() || c.Lease.After > 0)
}

// Spared reports whether the node is down, but keeps its writers and leases while its witnesses may be hearing from it.
func (n *Node) Spared() bool {
	return n.Status == NodeDown && n.Witnessed() && !n.Witnesses.Revoked && !n.OutOfService
}

// FoundDeadSince reports whether the node's witnesses have found it dead, at the time or later.
func (n *Node) FoundDeadSince(t time.Time) bool {
	return n.Witnesses != nil && !n.Witnesses.FoundDead.IsZero() && !n.Witnesses.FoundDead.Before(t)
}

// MaxAbsence is how long an agent that stops cleanly may stay away.
const MaxAbsence = 5 * time.Minute

// Absence is leave for an agent to stop. Its leases run from the end of that, until a later agent has taken it back.
type Absence struct {
	Run   string
	Since time.Time
}

// End trusts no clock from before the leader's election.
func (a *Absence) End(leaderSince time.Time) time.Time {
	return later(a.Since, leaderSince).Add(MaxAbsence)
}

// Away reports whether the node's agent has stopped with leave, and no other has started.
func (n *Node) Away() bool {
	return n.Status == NodeReady && n.Absence != nil && n.Absence.Run == n.Machine.Run
}
