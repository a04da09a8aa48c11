package volumewatcher

import (
	"cmp"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// lifecycle returns the steps of the volume's own operations: those that go before an attach, and those after.
func (v *view) lifecycle() (early, late []step) {
	for snapshot := range v.snap.UnfinishedSnapshots(v.key) {
		late = append(late, v.snapshot(snapshot))
	}
	volume := v.volume
	if swap := volume.Swapped(); swap.Replacement != "" || volume.Vacant() {
		late = append(late, v.replaceDisk())
	}
	switch {
	case volume == nil, volume.Vacant():
		return nil, late
	case volume.Holds(structs.HoldCreate) || volume.Holds(structs.HoldDelete):
		return nil, append(late, v.confirmation())
	case volume.Creation != nil:
		return nil, append(late, v.withCall(step{kind: structs.StepCreate, progress: volume.Creation.Progress}))
	case volume.Deletion != nil:
		return nil, append(late, v.delete())
	}
	if volume.Hold != nil {
		early = append(early, v.confirmation())
	}
	if volume.Modification != nil {
		late = append(late, v.modify())
	}
	if volume.Expansion != nil {
		// An offline expansion has only the gap between two attachments.
		if v.snap.Plugin(v.plugin).ExpandsOffline() || volume.Expansion.RefusedInUse() {
			s := v.expand()
			s.beforeAttach = len(v.snap.Holders(v.key)) > 0
			early = append(early, s)
		} else {
			late = append(late, v.expand())
		}
	}
	if volume.Growth != nil {
		late = append(late, v.grow())
	}
	return early, late
}

func (v *view) delete() step {
	s := step{kind: structs.StepDelete, progress: v.volume.Deletion.Progress}
	if cmp.Or(v.snap.CheckUnused(v.key), v.snap.CopyInProgress(v.volume)) != nil {
		return s.held(holdUnused)
	}
	return v.afterSearch(s, v.snap.ReportWait(v.volume))
}

func (v *view) modify() step {
	s := step{kind: structs.StepModify, progress: v.volume.Modification.Progress}
	if v.volume.Modification.LacksClass(v.snap.TargetClass(v.volume)) {
		return s.held(holdClass)
	}
	return v.withCall(s)
}

func (v *view) expand() step {
	s := step{kind: structs.StepExpand, progress: v.volume.Expansion.Progress}
	if v.snap.ExpandMustWait(v.volume) {
		return s.held(holdOffline)
	}
	if v.snap.CheckRoomToExpand(v.volume) != nil {
		s.notBefore = v.now.Add(roomInterval)
		return s.held(holdRoom)
	}
	if v.volume.Expansion.RefusedInUse() {
		return v.afterSearch(s, v.snap.ReportWait(v.volume))
	}
	return v.withCall(s)
}

func (v *view) grow() step {
	growth := v.volume.Growth
	s := step{kind: structs.StepNodeExpand, progress: growth.Progress}
	ungrown := v.snap.Ungrown(v.volume)
	switch {
	case len(ungrown) == 0 && len(growth.Grown) == 0:
		return s.held(holdMount)
	case len(ungrown) == 0:
		// The nodes that were left have let go of it.
		return s.commits(&state.EndGrowth{Volume: v.key, Size: growth.Size, Node: growth.Grown[0]})
	}
	s.claim = ungrown[0]
	s.node, s.nodeName, s.renewed = s.claim.Node, s.claim.NodeName, s.claim.ModifyIndex
	if s.lost = v.lostFor(s); s.lost != nil {
		return s.held(holdSecrets)
	}
	return v.on(s, v.snap.Instance(v.plugin, structs.PluginNode, s.node))
}

func (v *view) snapshot(snapshot *structs.Snapshot) step {
	s := step{kind: snapshot.Step(), snapshot: snapshot, progress: snapshot.Progress}
	if snapshot.Held {
		return s.held(holdConfirm)
	}
	if s = v.withCall(s); s.instance != nil && snapshot.NextPoll.After(s.notBefore) {
		s.hold, s.notBefore = holdSnapshot, snapshot.NextPoll
	}
	return s
}
