package state

import (
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// RestoreWait is what a step has to wait for because a backup was restored. The zero value is nothing.
// The watcher holds a step for it, and the state refuses the step's entry for it.
type RestoreWait struct {
	// Overlap is a mount from after the backup that excludes a taken claim.
	Overlap *structs.Claim
	// Confirm is true if an operator has to confirm the volume.
	Confirm bool
	// Report is a node that may have the volume mounted, and has neither reported nor been fenced.
	Report *structs.Node
}

// AttachWait is the wait of an attach of the volume.
func (s *Snapshot) AttachWait(v *structs.Volume) RestoreWait {
	wait := s.ReportWait(v)
	wait.Overlap, wait.Confirm = s.Holders(v.Key()).Overlap(), v.Holds(structs.HoldUse)
	return wait
}

// ReportWait is the wait of a step that a mount on any node would stand in the way of, such as a delete.
func (s *Snapshot) ReportWait(v *structs.Volume) RestoreWait {
	return RestoreWait{Report: firstOf(s.awaitedNodes(v))}
}

// DetachWait is the wait of a detach that calls the controller: for its own node, or another record of the same machine.
func (s *Snapshot) DetachWait(v *structs.Volume, a *structs.Attachment) RestoreWait {
	switch node := s.Node(a.Node); {
	case !a.Published:
		return RestoreWait{}
	case s.Awaits(v, node):
		return RestoreWait{Report: node}
	}
	return RestoreWait{Report: firstOf(filter(s.awaitedNodes(v), func(node *structs.Node) bool {
		return a.ExternalNodeID != "" && s.externalNodeID(v.Plugin, node.ID) == a.ExternalNodeID
	}))}
}

// UnmountWait is the wait of an unpublishing claim that was never ready. It may have waited in the backup, and been mounted since.
func (s *Snapshot) UnmountWait(c *structs.Claim) RestoreWait {
	if node := s.Node(c.Node); c.State == structs.ClaimUnpublishing && !c.Granted && s.Format() > 1 && s.Awaits(s.Volume(c.Volume), node) {
		return RestoreWait{Report: node}
	}
	return RestoreWait{}
}

// checkWait returns an errs.Stale unless the volume has nothing to wait for.
func (tx *txn) checkWait(k structs.VolumeKey, wait RestoreWait) error {
	switch {
	case wait.Confirm:
		return errs.Errorf(errs.Stale, "volume %s waits for an operator to confirm it", k)
	case wait.Report != nil:
		return errUnreported(wait.Report.ID)
	case wait.Overlap != nil && tx.Format() > 1:
		return errs.Errorf(errs.Stale, "volume %s is not yet released by %s", k, wait.Overlap.Describe())
	}
	return nil
}

func errUnreported(node structs.NodeID) error {
	return errs.Errorf(errs.Stale, "node %s has not reported its mounts since the restore", node.Short())
}
