package scheduler

import (
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// A slot is a place in a job that one allocation after another fills: an index
// of a group or, in a system job, a group on a node.
type slot struct {
	group string
	index int
	node  structs.NodeID
}

func slotOf(alloc *workload.Allocation) slot {
	if alloc.Job.Type.OnEveryNode() {
		return slot{group: alloc.GroupName, node: alloc.Node}
	}
	return slot{group: alloc.GroupName, index: alloc.Index}
}

// jobAllocs are a job's allocations, without those that have both ended and been replaced.
type jobAllocs struct {
	all []*workload.Allocation
	// latest holds the last allocation in each slot, whether or not it has ended.
	latest map[slot]*workload.Allocation
	// displaced holds those that were replaced while they were unknown, and are still live.
	displaced map[slot][]*workload.Allocation
}

func isDisplaced(alloc *workload.Allocation) bool { return alloc.Live() && alloc.Next != "" }

func newJobAllocs(snap *state.Snapshot, job structs.JobKey) *jobAllocs {
	r := &jobAllocs{latest: map[slot]*workload.Allocation{}, displaced: map[slot][]*workload.Allocation{}}
	for alloc := range snap.PresentAllocs(job) {
		r.all = append(r.all, alloc)
		at := slotOf(alloc)
		if isDisplaced(alloc) {
			r.displaced[at] = append(r.displaced[at], alloc)
		}
		if other := r.latest[at]; alloc.Next == "" && (other == nil || other.CreateIndex < alloc.CreateIndex) {
			r.latest[at] = alloc
		}
	}
	return r
}

// isCurrent reports whether the allocation is the last in a slot that the job, which may be nil, still has.
func (r *jobAllocs) isCurrent(job *workload.Job, alloc *workload.Allocation) bool {
	return job != nil && r.latest[slotOf(alloc)] == alloc && hasSlotFor(job, alloc)
}

func hasSlotFor(job *workload.Job, alloc *workload.Allocation) bool {
	group := job.Group(alloc.GroupName)
	return job.WantsAllocs() && group != nil && alloc.Index < group.Count && job.Type.OnEveryNode() == alloc.Job.Type.OnEveryNode()
}

func current(job *workload.Job, alloc *workload.Allocation) bool {
	return alloc.JobIndex == job.ModifyIndex
}
