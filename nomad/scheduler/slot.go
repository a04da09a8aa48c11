package scheduler

import (
	"maps"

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
	// standbys and canaries hold the last of each that a slot has had, unless that has ended and been outdone.
	standbys, canaries map[slot]*workload.Allocation
}

func isDisplaced(alloc *workload.Allocation) bool { return alloc.Live() && alloc.Next != "" }

func newJobAllocs(snap *state.Snapshot, job structs.JobKey) *jobAllocs {
	r := &jobAllocs{latest: map[slot]*workload.Allocation{}, displaced: map[slot][]*workload.Allocation{}}
	r.standbys, r.canaries = map[slot]*workload.Allocation{}, map[slot]*workload.Allocation{}
	for alloc := range snap.PresentAllocs(job) {
		r.all = append(r.all, alloc)
		at := slotOf(alloc)
		if isDisplaced(alloc) {
			r.displaced[at] = append(r.displaced[at], alloc)
		}
		last := r.latest
		if alloc.Standby {
			last = r.standbys
		} else if alloc.Canary {
			last = r.canaries
		}
		if other := last[at]; alloc.Next == "" && (other == nil || other.CreateIndex < alloc.CreateIndex) {
			last[at] = alloc
		}
	}
	for _, beside := range []map[slot]*workload.Allocation{r.standbys, r.canaries} {
		maps.DeleteFunc(beside, func(at slot, alloc *workload.Allocation) bool {
			return !alloc.Live() && !hasFailed(alloc) || hasFailed(alloc) && r.latest[at] != nil && r.latest[at].JobIndex >= alloc.JobIndex
		})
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

// hasFailed reports whether an allocation of a job that is meant to last has ended by itself.
func hasFailed(alloc *workload.Allocation) bool {
	return !alloc.Stopped && (alloc.Status == workload.AllocFailed || alloc.Status == workload.AllocComplete)
}
