package scheduler

import (
	"iter"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// diskWantedBy returns the group that is yet to take over the allocation's Disk, or nil: the
// allocation's own while it waits for that, and else the group of the replacement that is still to be placed.
func diskWantedBy(snap *state.Snapshot, alloc *workload.Allocation) *workload.Group {
	switch {
	case alloc.Next != "", alloc.Beside(), alloc.Live() && alloc.DiskFrom == nil:
		return nil
	case alloc.Live():
		return alloc.Group()
	}
	job := snap.Job(alloc.JobKey())
	if job == nil || job.DiskAfter(alloc) == nil || !hasSlotFor(job, alloc) {
		return nil
	}
	// One that is out of attempts is replaced when an operator asks.
	if replacementOf(job, alloc).closed && !outOfAttempts(alloc) {
		return nil
	}
	return job.Group(alloc.GroupName)
}

// wantedDisks yields the allocations whose Disk is on the node and is yet to be taken over, with the group that wants it.
func wantedDisks(snap *state.Snapshot, node structs.NodeID) iter.Seq2[*workload.Allocation, *workload.Group] {
	return func(yield func(*workload.Allocation, *workload.Group) bool) {
		offer := func(alloc *workload.Allocation) bool {
			group := diskWantedBy(snap, alloc)
			return group == nil || yield(alloc, group)
		}
		for alloc := range snap.AllocsAwaitingDisk(node) {
			if !offer(alloc) {
				return
			}
		}
		for alloc := range snap.AllNodeAllocs(node) {
			if alloc.DiskFrom == nil && !offer(alloc) {
				return
			}
		}
	}
}

// KeptFolders returns the node's allocations whose folders hold data that a replacement is yet to get.
func KeptFolders(snap *state.Snapshot, node structs.NodeID) (ids []structs.AllocID) {
	for alloc := range wantedDisks(snap, node) {
		ids = append(ids, alloc.Disk().Allocs...)
	}
	return ids
}

// jobsWithDataToMove returns the jobs whose ephemeral disks are yet to leave a draining node.
func jobsWithDataToMove(snap *state.Snapshot, node *structs.Node) (jobs []structs.JobKey) {
	if node.Status != structs.NodeReady {
		return nil
	}
	for alloc, group := range wantedDisks(snap, node.ID) {
		givenUp := !alloc.Live() && replacementOf(snap.Job(alloc.JobKey()), alloc).closed
		if group.MigrateDisk && !alloc.Job.Type.OnEveryNode() && !givenUp {
			jobs = append(jobs, alloc.JobKey())
		}
	}
	return jobs
}
