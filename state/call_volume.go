package state

import (
	"cmp"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// beginOwn is the intent of a create, delete, expand or modify.
func (tx *txn) beginOwn(call Call) error {
	v := tx.Volume(call.Volume)
	if v == nil {
		return errs.Errorf(errs.Stale, "volume %s is gone", call.Volume)
	}
	var inUse error
	switch {
	case call.Step == structs.StepDelete:
		inUse = cmp.Or(tx.CheckUnused(call.Volume), tx.CopyInProgress(v), tx.checkWait(call.Volume, tx.ReportWait(v)))
	case call.Step == structs.StepExpand && tx.ExpandMustWait(v):
		inUse = tx.CheckUnused(call.Volume)
	case call.Step == structs.StepExpand:
		inUse = tx.CheckRoomToExpand(v)
	}
	if inUse != nil {
		return errs.Errorf(errs.Stale, "%v", inUse)
	}
	next, err := v.Begin(call.Step, tx.TargetClass(v))
	if err == nil {
		tx.putVolume(next)
	}
	return err
}

// ExpandMustWait reports whether the volume is attached, and its plugin grows only those that are not.
func (s *Snapshot) ExpandMustWait(v *structs.Volume) bool {
	return s.Plugin(v.Plugin).ExpandsOffline() && firstOf(s.Attachments(v.Key())) != nil
}

// endOwn returns the failure that stands, which may be one that only the state can see.
func (tx *txn) endOwn(call Call, result *structs.ControllerResult, f *structs.Failure) (*structs.Failure, error) {
	v := tx.Volume(call.Volume)
	if v == nil {
		return f, errs.Errorf(errs.Stale, "volume %s is gone", call.Volume)
	}
	if p := tx.Plugin(v.Plugin); result.NodeExpansion && p != nil && p.NodeInfo != nil && !p.NodeInfo.Expand {
		// Some controllers ask for a node step that their nodes do not have.
		result = &structs.ControllerResult{Capacity: result.Capacity, Took: result.Took}
	}
	next, err := v.End(call.Step, result, f, tx.now)
	if err == nil && f == nil && call.Step == structs.StepCreate {
		if refusal := tx.checkAnswer(next); refusal != nil {
			f = tx.nameTaken(refusal)
			next, err = v.End(call.Step, result, f, tx.now)
		} else if class := tx.Class(v.Class); class != nil {
			next = next.FollowClass(class)
		}
	}
	switch {
	case err != nil:
		return f, err
	case next == nil:
		if tx.removeVolume(v); call.Step == structs.StepDelete {
			tx.rememberDeletion(v)
			tx.forget(v.Provenance())
		}
		return f, nil
	case call.Step != structs.StepCreate || tx.Format() == 1:
	case f == nil:
		next = tx.made(next, v.Creation.Provisioned)
	case next.NameRefused():
		next = next.AfterNameRefused(tx.ClusterID(), tx.FormerDisk(v.Key()))
	}
	tx.putVolume(next)
	if f == nil {
		tx.record(call.Volume, doneEvent(call.Step, v, result))
	}
	return f, nil
}

func doneEvent(step structs.Step, v *structs.Volume, result *structs.ControllerResult) structs.VolumeEvent {
	switch step {
	case structs.StepExpand:
		return structs.VolumeEvent{Kind: structs.EventExpanded, Detail: "to " + structs.FormatSize(v.Expansion.Sent), Took: result.Took}
	case structs.StepModify:
		return structs.VolumeEvent{Kind: structs.EventModified, Detail: v.Modification.Sent.String(), Took: result.Took}
	}
	return structs.VolumeEvent{Kind: structs.EventCreated, Took: result.Took}
}

// Ungrown returns one mounted claim for each node that has yet to do the node step of an expansion.
func (s *Snapshot) Ungrown(v *structs.Volume) (mounted []*structs.Claim) {
	for a := range s.Attachments(v.Key()) {
		if slices.Contains(v.Growth.Grown, a.Node) {
			continue
		}
		here := claims.list(s, "node", useKey(place{a.Volume, a.Node}, useMounted))
		if claim := firstOf(filter(here, func(c *structs.Claim) bool { return c.Ready && c.Mounted && !c.Access.ReadOnly })); claim != nil {
			mounted = append(mounted, claim)
		}
	}
	return mounted
}

// EndGrowth is the outcome of the node step of an expansion on one node.
type EndGrowth struct {
	Volume  structs.VolumeKey
	Size    int64
	Node    structs.NodeID
	Failure *structs.Failure
}

func (c *EndGrowth) apply(tx *txn) error {
	v := tx.Volume(c.Volume)
	if v == nil || v.Growth == nil {
		return errs.Errorf(errs.Stale, "volume %s is not being grown", c.Volume)
	}
	others := slices.ContainsFunc(tx.Ungrown(v), func(claim *structs.Claim) bool { return claim.Node != c.Node })
	next, err := v.EndGrowth(c.Size, c.Node, c.Failure, !others)
	if err != nil {
		return err
	}
	tx.putVolume(next)
	if c.Failure == nil {
		tx.record(c.Volume, structs.VolumeEvent{Kind: structs.EventExpanded, Node: c.Node, Detail: "on the node, to " + structs.FormatSize(c.Size)})
	}
	tx.publishOutcome(Call{Volume: c.Volume, Step: structs.StepNodeExpand, Node: c.Node}, c.Failure)
	return nil
}

func (tx *txn) beginSnapshot(call Call) error {
	snapshot := tx.VolumeSnapshot(call.Snapshot)
	// A swap passes it to another volume's worker.
	if snapshot == nil || snapshot.WorkerKey() != call.Volume && tx.Format() > 1 {
		return errs.Errorf(errs.Stale, "snapshot %q is gone", call.Snapshot.Name)
	}
	next, err := snapshot.Begin(call.Step)
	if err == nil {
		snapshots.put(tx, next)
	}
	return err
}

// endSnapshot returns the failure that stands, as endOwn does.
func (tx *txn) endSnapshot(call Call, result *structs.ControllerResult, f *structs.Failure) (*structs.Failure, error) {
	snapshot := tx.VolumeSnapshot(call.Snapshot)
	if snapshot == nil {
		return f, errs.Errorf(errs.Stale, "snapshot %q is gone", call.Snapshot.Name)
	}
	if f == nil && call.Step == structs.StepSnapshot && tx.Format() > 1 {
		refusal := tx.checkGroupAnswer(snapshot, result.Snapshots)
		if !snapshot.IsGroup() {
			refusal = tx.checkSnapshotAnswer(snapshot, result.Snapshot)
		}
		if refusal != nil {
			f = tx.nameTaken(refusal)
		}
	}
	for _, source := range snapshot.Members {
		if f != nil {
			tx.record(source, failedEvent(call.Step, f))
		}
	}
	switch parts := tx.withData(snapshot); {
	case f != nil && tx.Format() == 1:
		tx.replaceSnapshot(snapshot, snapshot.FailInFormat1(call.Step, f, tx.now))
	case f != nil:
		tx.replaceSnapshot(snapshot, snapshot.Fail(call.Step, f))
	case call.Step == structs.StepDeleteSnapshot:
		tx.removeSnapshot(snapshot)
		for _, part := range parts {
			tx.forget(part.Provenance())
		}
	default:
		made := *result.Snapshot
		made.Ready = tx.takeMembers(snapshot, result.Snapshots) && made.Ready
		next := snapshot.Taken(made, tx.now)
		if tx.Format() == 1 {
			next = snapshot.TakenInFormat1(made, tx.now)
		}
		tx.replaceSnapshot(snapshot, next)
		for _, part := range parts {
			if next.Phase == structs.SnapshotReady {
				tx.record(part.WorkerKey(), structs.VolumeEvent{Kind: structs.EventSnapshotted, Detail: part.Key.Name, Took: result.Took})
			}
		}
	}
	return f, nil
}
