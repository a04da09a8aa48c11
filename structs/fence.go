package structs

import (
	"slices"
	"time"
)

// leaseMargin covers the supervisor's kill and sync, and clocks that run at different rates.
const leaseMargin = 2 * time.Second

// Lease is a promise, kept by each task's supervisor, that the task stops once
// its node has been without a leader, and without its witnesses, for a while. The zero value is no promise.
type Lease struct {
	// After is how long after its last renewal the node starts to stop the tasks.
	After time.Duration
	// StopTime is how long that takes at most.
	StopTime time.Duration
	// NeedsDetach is true if a task could outlive its supervisor.
	NeedsDetach bool
}

// FenceKind is a reason for which the node step of a release may be skipped.
type FenceKind string

// The grounds.
const (
	FenceOutOfService FenceKind = "out-of-service"
	FencePurged       FenceKind = "purged"
	FenceLease        FenceKind = "lease"
	FenceFoundDead    FenceKind = "found-dead"
	FenceTimeout      FenceKind = "timeout"
)

// Veto is a reason for which the node step may not be skipped, however long it takes.
type Veto string

// The vetoes.
const (
	VetoHeartbeating Veto = "heartbeating"
	VetoSetting      Veto = "setting"
	VetoCannotDetach Veto = "cannot-detach"
	VetoWitnesses    Veto = "witnesses"
	VetoRestored     Veto = "restored"
)

// Fence says from when, and why, a node counts as no longer using a volume. It
// has either a Kind or a Veto.
type Fence struct {
	Kind FenceKind
	At   time.Time
	Veto Veto
}

// Due reports whether the node step may be skipped now.
func (f Fence) Due(now time.Time) bool { return f.Kind != "" && !now.Before(f.At) }

// String says when a forced detach comes, or why none will.
func (f Fence) String() string {
	at := f.At.UTC().Format(time.DateTime + " MST")
	switch {
	case f.Kind == FenceLease:
		return "it is detached by force at " + at + ", when the lease of its tasks has run out"
	case f.Kind == FenceTimeout:
		return "it is detached by force at " + at + ", when max_wait_for_unmount has passed"
	case f.Kind == FenceFoundDead:
		return "it is detached by force now, as the node's witnesses have found it dead"
	case f.Kind != "":
		return "it is detached by force now, as the node is " + string(f.Kind)
	case f.Veto == VetoHeartbeating:
		return "it is never detached by force from a node that heartbeats"
	case f.Veto == VetoSetting:
		return "it is not detached by force, as force_detach_on_timeout is off; `node out-of-service` ends the wait"
	case f.Veto == VetoCannotDetach:
		return "it is not released by force, as its plugin is not known to cut a writer off; `node out-of-service` ends the wait"
	case f.Veto == VetoWitnesses:
		return "its lease cannot be counted on until enough of the node's witnesses refuse to renew it; `node out-of-service` ends the wait"
	case f.Veto == VetoRestored:
		return "its lease cannot be counted on, as the node has not reported since a backup was restored; `node out-of-service` ends the wait"
	}
	return ""
}

// FenceRules are the leader's part in a fence. They travel in the command that
// skips a node step, so that every server checks it alike.
type FenceRules struct {
	MaxWait   time.Duration
	OnTimeout bool
	// LeaderSince is when the leader was elected. It trusts no earlier clock with a lease.
	LeaderSince time.Time
	// DetachIsNoFence is true unless a detach is known to take the disk away from the node.
	DetachIsNoFence bool `codec:",omitempty" since:"2,optional"`
}

// Fence is the force-detach table, for an unpublishing claim on the volume. node is nil
// if it was purged: garbage collection keeps a node that has claims.
func (c *Claim) Fence(v *Volume, node *Node, a *Attachment, rules FenceRules) Fence {
	canDetach := a != nil && a.Published && !rules.DetachIsNoFence
	// A writer that shares the volume today would write on beside an exclusive one tomorrow.
	mustBeCutOff := c.Access.ExclusiveWriter() || rules.DetachIsNoFence && !c.Access.ReadOnly && v.admitsExclusiveWriter()
	leased := c.Lease.After > 0 && (canDetach || !c.Lease.NeedsDetach)
	switch {
	case node == nil:
		return Fence{Kind: FencePurged}
	case node.Status != NodeDown:
		return Fence{Veto: VetoHeartbeating}
	case node.OutOfService:
		return Fence{Kind: FenceOutOfService}
	case leased && node.LeaseVeto() == "":
		return Fence{Kind: FenceLease, At: node.lastRenewal(rules.LeaderSince).Add(c.Lease.total())}
	case leased && (mustBeCutOff && !canDetach || !rules.OnTimeout):
		return Fence{Veto: node.LeaseVeto()}
	case mustBeCutOff && !canDetach:
		return Fence{Veto: VetoCannotDetach}
	case !rules.OnTimeout:
		return Fence{Veto: VetoSetting}
	case canDetach && node.FoundDeadSince(c.ReleaseWanted):
		return Fence{Kind: FenceFoundDead}
	}
	at := later(c.ReleaseWanted, node.StatusSince).Add(rules.MaxWait)
	if leased {
		// The lease is revoked at about that time, and stops the task in order.
		at = at.Add(c.Lease.total())
	}
	return Fence{Kind: FenceTimeout, At: at}
}

func (l Lease) total() time.Duration { return l.After + l.StopTime + leaseMargin }

// LeaseVeto says why a down node's leases may still be renewed, or returns "".
func (n *Node) LeaseVeto() Veto {
	switch w := n.Witnesses; {
	case w != nil && w.Unknown:
		return VetoRestored
	case n.Witnessed() && w.LastGrant.IsZero():
		return VetoWitnesses
	}
	return ""
}

// lastRenewal returns the latest moment from which a down node's leases can run, whoever renewed them.
func (n *Node) lastRenewal(leaderSince time.Time) time.Time {
	last := later(n.LastHeard, leaderSince)
	if w := n.Witnesses; w != nil {
		last = later(last, later(w.LastGrant, w.Changed))
	}
	if n.Absence != nil {
		last = later(last, n.Absence.End(leaderSince))
	}
	return last
}

// Fence says when the volume no longer waits for a node that may have mounted it since a restored backup was taken.
func (n *Node) Fence(v *Volume, rules FenceRules) Fence {
	anyWriter := Claim{Access: Access{Capability: Capability{AccessMode: MultiNodeMultiWriter}}}
	return anyWriter.Fence(v, n, &Attachment{Published: true}, rules)
}

func (v *Volume) admitsExclusiveWriter() bool {
	return slices.ContainsFunc(v.Spec.Capabilities, func(c Capability) bool {
		return Access{Capability: c, ReadOnly: c.AccessMode.ReaderOnly()}.ExclusiveWriter()
	})
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
