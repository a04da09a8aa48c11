package state

import (
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Collect removes finished rows. Each is checked again, and kept if it is still needed.
type Collect struct {
	Allocs []structs.AllocID
	Evals  []structs.EvalID
	Jobs   []JobVersion
	Nodes  []structs.NodeID
}

// JobVersion names a job as it was at one ModifyIndex.
type JobVersion struct {
	Job   structs.JobKey
	Index uint64
}

func (c *Collect) apply(tx *txn) error {
	for _, id := range c.Allocs {
		if alloc := tx.Alloc(id); alloc != nil && alloc.Status.Terminal() && !tx.MarksStickyVolume(alloc) {
			allocs.remove(tx, alloc)
		}
	}
	for _, id := range c.Evals {
		if eval := tx.Eval(id); eval != nil && !eval.Open() {
			evals.remove(tx, eval)
		}
	}
	for _, version := range c.Jobs {
		if job := tx.Job(version.Job); job != nil && job.ModifyIndex == version.Index {
			tx.collectJob(job)
		}
	}
	for _, id := range c.Nodes {
		if node := tx.Node(id); node != nil && tx.Collectable(node, tx.now) {
			tx.removeNode(node)
		}
	}
	return nil
}

// collectJob removes a job together with its allocations: a batch job that outlived them would run again.
func (tx *txn) collectJob(job *workload.Job) {
	active := filter(tx.PresentAllocs(job.Key()), func(a *workload.Allocation) bool { return !a.Status.Terminal() || tx.MarksStickyVolume(a) })
	if job.IsCopier() || firstOf(active) != nil || firstOf(tx.OpenEvals(job.Key())) != nil {
		return
	}
	for alloc := range tx.JobAllocs(job.Key()) {
		allocs.remove(tx, alloc)
	}
	for eval := range tx.JobEvals(job.Key()) {
		evals.remove(tx, eval)
	}
	tx.removeJob(job)
	tx.touchPlugins(job)
}

// Collectable reports whether the node may be forgotten. To a claim, a missing
// node is a purged one, so forgetting it too soon would force a detach.
// One that is out of service is kept, or it would be given work on its return. So is one that a purge could still shut out,
// and one that has the only copy of anything.
func (s *Snapshot) Collectable(node *structs.Node, now time.Time) bool {
	return node.Status == structs.NodeDown && !node.MayHoldCertificate(now) && !node.OwesReport() && !node.OutOfService && !node.Spared() &&
		firstOf(s.NodeClaims(node.ID)) == nil && firstOf(s.NodeAttachments(node.ID)) == nil && !s.HasUnknownAllocs(node.ID) &&
		!s.HasVolumes(node) && firstOf(s.FolderSnapshots(node.OwnDisk().Folder)) == nil && firstOf(s.StickyAllocs(node.ID)) == nil
}
