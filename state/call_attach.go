package state

import (
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func (tx *txn) beginAttach(call Call, sent bool) error {
	claim := tx.Claim(structs.ClaimKey{Volume: call.Volume, Alloc: call.Alloc})
	if claim == nil || claim.Node != call.Node {
		return errs.Errorf(errs.Stale, "no claim on node %s waits for volume %s", call.Node.Short(), call.Volume)
	}
	if err := tx.checkWait(call.Volume, tx.AttachWait(tx.Volume(call.Volume))); err != nil {
		return err
	}
	if tx.AttachIsAmbiguous(tx.Volume(call.Volume)) {
		return errs.Errorf(errs.Stale, "volume %s shares its external ID with another", call.Volume)
	}
	old := tx.Attachment(call.Volume, call.Node)
	a, err := structs.BeginAttach(claim, old, tx.Obstruction(claim), sent, tx.now)
	if err != nil {
		return err
	}
	if old == nil && sent && tx.attachesReadOnly(claim) {
		a = a.ReadOnly()
	}
	tx.putIntent(a, structs.EventAttaching)
	return nil
}

func (tx *txn) beginDetach(call Call, sent bool) error {
	a := tx.Attachment(call.Volume, call.Node)
	if a == nil {
		return errs.Errorf(errs.Stale, "volume %s is not attached to node %s", call.Volume, call.Node.Short())
	}
	twin := tx.sameProviderNode(a.Volume, a.Node, a.ExternalNodeID)
	switch {
	case sent && twin != nil:
		return errs.Errorf(errs.Stale, "node %s has volume %s attached under the same provider ID", twin.Node.Short(), call.Volume)
	case sent && tx.Format() > 1:
		if err := tx.checkWait(call.Volume, tx.DetachWait(tx.Volume(call.Volume), a)); err != nil {
			return err
		}
	case twin != nil:
		tx.putAttachment(twin.Inherit(a))
	}
	a, err := a.BeginDetach(tx.now)
	if err != nil {
		return err
	}
	tx.putIntent(a, structs.EventDetaching)
	return nil
}

// putIntent writes the attachment, and an event for the first try alone.
func (tx *txn) putIntent(a *structs.Attachment, kind structs.EventKind) {
	tx.putAttachment(a)
	if a.Progress.Failure == nil && !a.Progress.Uncertain {
		tx.record(a.Volume, structs.VolumeEvent{Kind: kind, Node: a.Node})
	}
}

func (tx *txn) endAttachment(call Call, result *structs.ControllerResult, f *structs.Failure) error {
	a := tx.Attachment(call.Volume, call.Node)
	switch {
	case a == nil:
		return errs.Errorf(errs.Stale, "volume %s has no attachment on node %s", call.Volume, call.Node.Short())
	case f != nil && f.Answered() && a.Suspected && tx.Node(a.Node) == nil:
		// Many drivers refuse a detach from every node, or from one that they do not know. It was only a guess.
		tx.removeAttachment(a)
	case f != nil && tx.mayGiveUp(a, f):
		tx.removeAttachment(a)
		tx.changeSearch(a.Volume, func(search *structs.Search) {
			search.Nodes, search.Refused = union(search.Nodes, a.Node), union(search.Refused, a.Node)
		})
	case f != nil && tx.mayHaveOtherAccess(a, f):
		tx.putAttachment(a.Fail(f).Fence())
		tx.replaceUsers(a)
	case f != nil:
		tx.putAttachment(a.Fail(f))
	case call.Step == structs.StepControllerPublish:
		tx.putAttachment(a.Confirm(result.PublishContext, tx.now))
		tx.record(a.Volume, structs.VolumeEvent{Kind: structs.EventAttached, Node: a.Node, Took: result.Took})
		tx.located(a)
	default:
		return tx.detached(a, result)
	}
	return nil
}

// detached is the controller-unpublish checkpoint of every claim that waited for the detach.
func (tx *txn) detached(a *structs.Attachment, result *structs.ControllerResult) error {
	tx.removeAttachment(a)
	tx.record(a.Volume, structs.VolumeEvent{Kind: structs.EventDetached, Node: a.Node, Took: result.Took})
	if a.UnansweredAttach {
		tx.changeHistory(a.Volume, func(h *structs.History) { h.LastUnanswered = a })
	}
	for claim := range tx.ClaimsAt(a.Volume, a.Node) {
		if claim.State != structs.ClaimNodeDetached {
			continue
		}
		if err := tx.passController(claim); err != nil {
			return err
		}
	}
	return nil
}

// detachUnanswered answers a provider that finds the volume attached where no row says so:
// an unanswered attach may have landed after the detach that was meant to undo it.
func (tx *txn) detachUnanswered(k structs.VolumeKey) {
	if h := tx.History(k); h != nil && h.LastUnanswered != nil && tx.Attachment(k, h.LastUnanswered.Node) == nil {
		tx.putAttachment(h.LastUnanswered.DetachAgain(tx.now))
	}
}
