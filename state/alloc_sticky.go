package state

import (
	"iter"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// MarksStickyVolume reports whether the allocation is all that says which node has its slot's sticky host volume.
func (s *Snapshot) MarksStickyVolume(alloc *workload.Allocation) bool {
	return alloc.Next == "" && !alloc.Beside() && s.StickyNode(s.Job(alloc.JobKey()), alloc) != nil
}

// StickyNode returns the only node on which the allocation, which may be nil, can be replaced. It is nil for any, as after a purge.
func (s *Snapshot) StickyNode(job *workload.Job, previous *workload.Allocation) *structs.Node {
	name := job.StickyVolume(previous)
	if name == "" {
		return nil
	}
	v := s.Volume(structs.VolumeKey{Namespace: previous.Namespace, ID: previous.HostVolumeID(name)})
	if v.IsHostVolume() && s.NodeWithFolder(v.Folder()) != nil {
		return s.NodeWithFolder(v.Folder()) // it may have been moved
	}
	return s.Node(previous.Node)
}

// StickyAllocs lists the allocations, ended ones too, whose slots are tied to the node by a host volume.
func (s *Snapshot) StickyAllocs(node structs.NodeID) iter.Seq[*workload.Allocation] {
	return filter(s.AllNodeAllocs(node), func(alloc *workload.Allocation) bool {
		return s.MarksStickyVolume(alloc) && s.StickyNode(s.Job(alloc.JobKey()), alloc).ID == node
	})
}

// UntieAlloc lets the allocation's slot start on any node that has host volumes of the same names. Nothing is stopped.
type UntieAlloc struct {
	Alloc structs.AllocID
	Eval  *workload.Evaluation
}

func (c *UntieAlloc) apply(tx *txn) error {
	alloc := tx.Alloc(c.Alloc)
	if alloc == nil || !tx.MarksStickyVolume(alloc) {
		return errs.Errorf(errs.Conflict, "allocation %s no longer has the claim on a sticky host volume", c.Alloc.Short())
	}
	tx.changeAlloc(alloc.ID, func(a *workload.Allocation) { a.Untied = true })
	evals.put(tx, c.Eval)
	return nil
}
