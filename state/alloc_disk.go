package state

import (
	"iter"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// AllocsAwaitingDisk lists the allocations, ended ones too, that have not been replaced and whose DiskFrom is on the node.
func (s *Snapshot) AllocsAwaitingDisk(id structs.NodeID) iter.Seq[*workload.Allocation] {
	return allocs.list(s, "disk", keyOf(string(id)))
}

// TakeDisk records that an allocation has its ephemeral disk, or will do without. Its tasks start only
// after this, so the state always knows which allocation has the newest data.
type TakeDisk struct {
	Node  structs.NodeID
	Alloc structs.AllocID
}

func (c *TakeDisk) apply(tx *txn) error {
	switch alloc := tx.Alloc(c.Alloc); {
	case alloc == nil || alloc.Node != c.Node:
		return errs.Errorf(errs.NotFound, "node %s has no allocation %.140q", c.Node.Short(), c.Alloc)
	case alloc.DiskFrom == nil:
		return nil
	case !alloc.Live():
		// Its replacement may have been sent to the same source.
		return errs.Errorf(errs.Stale, "allocation %s has been stopped", c.Alloc.Short())
	}
	tx.changeAlloc(c.Alloc, func(a *workload.Allocation) { a.DiskFrom = nil })
	return nil
}
