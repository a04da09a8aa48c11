package scheduler

import (
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// A seat is a place in a job that one allocation after another fills: an index
// of a group or, in a system job, a group on a node.
type seat struct {
	group string
	index int
	node  structs.NodeID
}

func seatOf(alloc *workload.Allocation) seat {
	if alloc.Job.Type == workload.JobSystem {
		return seat{group: alloc.GroupName, node: alloc.Node}
	}
	return seat{group: alloc.GroupName, index: alloc.Index}
}

// A roster is a job's allocations, without those that have both ended and been replaced.
type roster struct {
	all []*workload.Allocation
	// latest holds the last allocation in each seat, whether or not it has ended.
	latest map[seat]*workload.Allocation
}

func newRoster(snap *state.Snapshot, job structs.JobKey) *roster {
	r := &roster{latest: map[seat]*workload.Allocation{}}
	for alloc := range snap.PresentAllocs(job) {
		r.all = append(r.all, alloc)
		at := seatOf(alloc)
		if other := r.latest[at]; alloc.Next == "" && (other == nil || other.CreateIndex < alloc.CreateIndex) {
			r.latest[at] = alloc
		}
	}
	return r
}

// seated reports whether the allocation is the last in a seat that the job, which may be nil, still has.
func (r *roster) seated(job *workload.Job, alloc *workload.Allocation) bool {
	if job == nil || job.Stop || r.latest[seatOf(alloc)] != alloc {
		return false
	}
	group := job.Group(alloc.GroupName)
	return group != nil && alloc.Index < group.Count && (job.Type == workload.JobSystem) == (alloc.Job.Type == workload.JobSystem)
}

func current(job *workload.Job, alloc *workload.Allocation) bool {
	return alloc.JobIndex == job.ModifyIndex
}
