package state

import (
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// A node with only readers gets a read-only attachment, even in a mode that has writers. CSI cannot
// make that writable in place, so the readers have to leave it if a writer comes to their node.

// attachesReadOnly reports whether a new attachment for the claim is to be read-only.
func (s *Snapshot) attachesReadOnly(c *structs.Claim) bool {
	here := place{c.Volume, c.Node}
	return c.Access.ReadOnly && s.offersReadOnly(c.Plugin) && !s.hasWriter(here, structs.ClaimWaiting) && !s.hasWriter(here, structs.ClaimTaken)
}

func (s *Snapshot) offersReadOnly(plugin structs.PluginID) bool {
	p := s.Plugin(plugin)
	return s.Format() > 1 && p != nil && p.Controller != nil && p.Controller.AttachReadOnly
}

// hasWriter reports whether the place has a writer's claim in that state.
func (s *Snapshot) hasWriter(p place, state structs.ClaimState) bool {
	role := roleTakenWriter
	if state == structs.ClaimWaiting {
		role = roleWaiting
	}
	here := func(c *structs.Claim) bool { return c.Node == p.node && !c.Access.ReadOnly }
	return firstOf(filter(claims.list(s, "role", roleKey(p.volume, role)), here)) != nil
}

// DisplacesReaders reports whether a writer on the node would have readers there replaced.
func (s *Snapshot) DisplacesReaders(k structs.VolumeKey, node structs.NodeID) bool {
	a := s.Attachment(k, node)
	return a.ForReaders() && a.Need == structs.NeedClaim
}

// makeWayForWriter returns the attachment, which is for readers. If a writer needs it, those who have it mounted are replaced.
func (tx *txn) makeWayForWriter(a *structs.Attachment) *structs.Attachment {
	a = a.WithWriterWaiting(tx.hasWriter(place{a.Volume, a.Node}, structs.ClaimTaken))
	if attachments.put(tx, a); a.WriterWaits {
		tx.replaceUsers(a)
	}
	return a
}

// replaceUsers has the scheduler replace the allocations that may have the attachment mounted.
func (tx *txn) replaceUsers(a *structs.Attachment) {
	for claim := range claims.list(&tx.Snapshot, "node", useKey(place{a.Volume, a.Node}, useMounted)) {
		if claim.State == structs.ClaimTaken {
			tx.wantMove(claim.Alloc)
		}
	}
}

// otherAccessTries keeps a driver that always answers so from being detached and attached in a tight loop.
const otherAccessTries = 8

// mayHaveOtherAccess reports whether the provider may have the volume on this node read-only where the row says writable,
// or the other way round: after a restore, a reinstallation or an abandoned detach.
func (s *Snapshot) mayHaveOtherAccess(a *structs.Attachment, f *structs.Failure) bool {
	return f.Err.Reason == errs.ReasonAttachedOtherwise && f.Attempts >= otherAccessTries && s.offersReadOnly(a.Plugin) && !s.isWritten(a)
}

// isWritten reports whether a writer works on the attachment, which then is not read-only. What a restored backup says of that may be old.
func (s *Snapshot) isWritten(a *structs.Attachment) bool {
	writes := func(c *structs.Claim) bool {
		return !c.Access.ReadOnly && c.Mounted && c.Failure == nil && c.CreateIndex > s.meta().RestoreIndex
	}
	return firstOf(filter(claims.list(s, "node", useKey(place{a.Volume, a.Node}, useMounted)), writes)) != nil
}
