package state

import (
	"iter"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// An unknown allocation is live, so its claims stay taken, and no fence applies to them until it is lost.

// UnknownAllocs lists the allocations that wait for the node.
func (s *Snapshot) UnknownAllocs(id structs.NodeID) iter.Seq[*workload.Allocation] {
	return filter(s.NodeAllocs(id), func(a *workload.Allocation) bool { return a.Status == workload.AllocUnknown })
}

// HasUnknownAllocs reports whether there is one.
func (s *Snapshot) HasUnknownAllocs(id structs.NodeID) bool {
	return firstOf(s.UnknownAllocs(id)) != nil
}

// loseOrAwait follows the loss of the allocation's node. One that still waits for a volume or a
// disk has nothing to keep, and must not draw a volume to a node that is down.
func (tx *txn) loseOrAwait(alloc *workload.Allocation) {
	group := alloc.Group()
	if !group.WaitsForNode() || alloc.Stopped || alloc.Beside() || alloc.DiskFrom != nil ||
		firstOf(filter(tx.AllocClaims(alloc.ID), func(c *structs.Claim) bool { return !c.Granted })) != nil {
		tx.loseAlloc(alloc)
		return
	}
	next := *alloc
	next.Status, next.Description, next.Disconnected = workload.AllocUnknown, "its node is down, and it waits for that to return", group.LostAfter > 0
	if tx.putAlloc(&next); next.Disconnected {
		tx.settleDisconnected(alloc.Node)
	}
}

// waitsOnDownNode is false for an allocation whose node is back, and about to report.
func (s *Snapshot) waitsOnDownNode(alloc *workload.Allocation) bool {
	return alloc.Status == workload.AllocUnknown && s.Node(alloc.Node).Status == structs.NodeDown
}

// loseUnknown is for a node that an operator has declared off.
func (tx *txn) loseUnknown(id structs.NodeID) {
	for alloc := range tx.UnknownAllocs(id) {
		tx.loseAlloc(alloc)
	}
}

// settleDisconnected follows a change in an allocation's Disconnected.
func (tx *txn) settleDisconnected(id structs.NodeID) {
	node := *tx.Node(id)
	waited := firstOf(filter(tx.NodeAllocs(id), func(a *workload.Allocation) bool { return a.Disconnected })) != nil
	if now := waited && node.Status == structs.NodeDown; now != node.Disconnected {
		node.Disconnected = now
		nodes.put(tx, &node)
	}
}

// expire ends an allocation's lost_after, by the job's latest word. Its node may have been back since the plan was made.
func (tx *txn) expire(id structs.AllocID, job *workload.Job) error {
	alloc := tx.Alloc(id)
	if alloc == nil || !tx.waitsOnDownNode(alloc) {
		return errs.Errorf(errs.Stale, "allocation %s no longer waits for its node", id.Short())
	}
	switch group := job.Group(alloc.GroupName); {
	case tx.now.Before(tx.Node(alloc.Node).StatusSince.Add(group.LostAfter)):
		return errs.Errorf(errs.Stale, "allocation %s still waits for its node", id.Short())
	case group.NoReplacement:
		tx.changeAlloc(id, func(a *workload.Allocation) { a.Disconnected = false })
		tx.settleDisconnected(alloc.Node)
	default:
		tx.loseAlloc(alloc)
	}
	return nil
}

// Reinstatement gives its slot back to an allocation that was replaced while it was unknown.
type Reinstatement struct {
	// InPlaceOf is the last allocation in the slot, or empty. The same plan stops it.
	Alloc, InPlaceOf structs.AllocID
}

func (r Reinstatement) apply(tx *txn) error {
	if alloc := tx.Alloc(r.Alloc); alloc == nil || !alloc.Live() || alloc.Status == workload.AllocUnknown {
		return errs.Errorf(errs.Stale, "allocation %s cannot be kept", r.Alloc.Short())
	}
	tx.changeAlloc(r.Alloc, func(a *workload.Allocation) { a.Next = "" })
	tx.changeAlloc(r.InPlaceOf, func(a *workload.Allocation) { a.Next = r.Alloc })
	return nil
}
