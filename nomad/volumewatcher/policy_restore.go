package volumewatcher

import (
	"slices"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// afterSearch is withCall for a step that another node's attachment would stand in the way of. After a restore, any node may have
// the volume mounted until it says otherwise, and attached even then.
func (v *view) afterSearch(s step, wait state.RestoreWait) step {
	if held, waits := v.afterRestore(s, wait); waits {
		return held
	}
	if nodes := v.nodesToSearch(s); len(nodes) > 0 {
		return s.commits(&state.SearchVolume{Volume: v.key, Nodes: nodes})
	}
	return v.withCall(s)
}

// afterRestore holds the step for what the state says that it has to wait for, if anything.
func (v *view) afterRestore(s step, wait state.RestoreWait) (held step, waits bool) {
	switch {
	case wait.Overlap != nil:
		return s.held(holdOverlap), true
	case wait.Confirm:
		return s.held(holdConfirm), true
	case wait.Report != nil:
		return v.awaitReport(s, wait.Report), true
	}
	return s, false
}

// awaitReport holds the step for the node's mounts, or for a fence between the node and this volume.
func (v *view) awaitReport(s step, node *structs.Node) step {
	s.awaited, s.fence = node, v.snap.AwaitedFence(v.volume, node, v.rules)
	if s.fence.Kind != "" && v.snap.Format() > 1 {
		s.command, s.notBefore = &state.SearchVolume{Volume: v.key, Nodes: []structs.NodeID{node.ID}, Rules: v.rules}, s.fence.At
	}
	return s.held(holdReport)
}

// nodesToSearch returns the nodes that the volume is to be detached from before the step is tried.
// A detach from each node before each attach would take too long, so an attach has to be refused first.
// A disk that was registered after the restore is left alone: whatever has it attached may be outside this cluster.
func (v *view) nodesToSearch(s step) []structs.NodeID {
	inBackup := v.snap.InBackup(v.volume)
	if !inBackup && !v.volume.Created || !v.snap.Unlocated(v.volume) {
		return nil
	}
	search, f := v.snap.SearchOf(v.key), s.progress.Failure
	// Drivers do not agree on the code for a disk that is attached elsewhere.
	refused := f != nil && f.Answered() && f.Intent > search.Index
	if !refused && (s.kind != structs.StepDelete || !inBackup) {
		return nil
	}
	if nodes := v.snap.UnsearchedNodes(v.volume); len(nodes) > 0 {
		return nodes
	}
	switch {
	case !refused:
		return nil
	case f.Err.Reason == errs.ReasonAttachedElsewhere && !slices.Contains(search.Nodes, structs.EveryNode) && v.newerNodesFenced():
		return []structs.NodeID{structs.EveryNode}
	}
	return search.Refused
}

// newerNodesFenced reports whether the volume may be taken from the nodes that joined after the backup, and have not been heard since the restore.
func (v *view) newerNodesFenced() bool {
	unheard := structs.Node{Status: structs.NodeDown, StatusSince: v.snap.RestoredAt()}
	return !v.rules.DetachIsNoFence && unheard.Fence(v.volume, v.rules).Due(v.now) && v.snap.MayDetachEverywhere(v.key)
}

// confirmation is the step of a volume that has a hold.
func (v *view) confirmation() step {
	return step{kind: structs.StepConfirm, progress: structs.Progress{Since: v.volume.Hold.Since}}.held(holdConfirm)
}
