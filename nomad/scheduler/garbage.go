package scheduler

import (
	"slices"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/workload"
)

// collectSize bounds the rows that one entry names.
const collectSize = 1024

// Retention says how long finished things are kept. Its zero value keeps none.
type Retention struct {
	// Evals is for allocations too.
	Jobs, Evals, Nodes time.Duration
}

// Garbage returns the entries that remove what has been finished for long enough.
func Garbage(snap *state.Snapshot, now time.Time, keep Retention) (entries []*state.Collect) {
	// A stamp may come from another leader's clock, and so lie ahead.
	old := func(since time.Time, kept time.Duration) bool { return kept == 0 || now.Sub(since) >= kept }
	var all state.Collect
	for alloc := range snap.Allocs(state.Page{}) {
		if alloc.Status.Terminal() && old(alloc.EndedAt, keep.Evals) && !remembered(snap, alloc) && !snap.MarksStickyVolume(alloc) {
			all.Allocs = append(all.Allocs, alloc.ID)
		}
	}
	for eval := range snap.Evals(state.Page{}) {
		if !eval.Open() && old(eval.ModifiedAt, keep.Evals) {
			all.Evals = append(all.Evals, eval.ID)
		}
	}
	for job := range snap.Jobs(state.Page{}) {
		if (job.Stop || job.Type.Finishes()) && old(lastActive(snap, job), keep.Jobs) && Summarize(snap, job).Status == JobDead && !hasStickyVolume(snap, job) {
			all.Jobs = append(all.Jobs, state.JobVersion{Job: job.Key(), Index: job.ModifyIndex})
		}
	}
	for node := range snap.Nodes(state.Page{}) {
		if old(node.StatusSince, keep.Nodes) && snap.Collectable(node, now) {
			all.Nodes = append(all.Nodes, node.ID)
		}
	}
	for part := range slices.Chunk(all.Allocs, collectSize) {
		entries = append(entries, &state.Collect{Allocs: part})
	}
	for part := range slices.Chunk(all.Evals, collectSize) {
		entries = append(entries, &state.Collect{Evals: part})
	}
	for part := range slices.Chunk(all.Jobs, collectSize) {
		entries = append(entries, &state.Collect{Jobs: part})
	}
	for part := range slices.Chunk(all.Nodes, collectSize) {
		entries = append(entries, &state.Collect{Nodes: part})
	}
	return entries
}

// remembered reports whether an ended allocation is all that keeps its slot from being filled at once,
// or all that says where its ephemeral disk is.
func remembered(snap *state.Snapshot, alloc *workload.Allocation) bool {
	job := snap.Job(alloc.JobKey())
	if next := snap.Alloc(alloc.Next); next != nil && next.AwaitsBackup != "" && (next.Next == "" || remembered(snap, next)) {
		return true
	}
	if job == nil || alloc.Next != "" || job.Type.OnEveryNode() && snap.Node(alloc.Node) == nil {
		return false
	}
	if d := snap.DeploymentOf(job); (d.Active() || d.Failing()) && !alloc.Beside() {
		return true // it says which version its slot keeps
	}
	v := replacementOf(job, alloc)
	return v.closed || !v.due.IsZero() || diskWantedBy(snap, alloc) != nil
}

func lastActive(snap *state.Snapshot, job *workload.Job) time.Time {
	last := job.SubmittedAt
	for alloc := range snap.JobAllocs(job.Key()) {
		if alloc.ModifiedAt.After(last) {
			last = alloc.ModifiedAt
		}
	}
	return last
}

func hasStickyVolume(snap *state.Snapshot, job *workload.Job) bool {
	return slices.ContainsFunc(slices.Collect(snap.PresentAllocs(job.Key())), snap.MarksStickyVolume)
}
