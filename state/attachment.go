package state

import (
	"cmp"
	"iter"

	"github.com/pannier-io/pannier/structs"
)

var attachments = &table[structs.Attachment]{
	id: attachmentTable, name: "attachments",
	key: func(a *structs.Attachment) key { return keyOf(a.Volume.Namespace, a.Volume.ID, string(a.Node)) },
	indexes: map[string]index[structs.Attachment]{
		"node":     func(a *structs.Attachment) key { return keyOf(string(a.Node)) },
		"external": func(a *structs.Attachment) key { return keyOf(a.Volume.Namespace, a.Volume.ID, a.ExternalNodeID) },
		"skipped": when(
			func(a *structs.Attachment) bool { return !a.Published },
			func(a *structs.Attachment) key { return keyOf(string(a.Plugin)) }),
		"need": when(
			func(a *structs.Attachment) bool { return a.Need != structs.NeedClaim },
			func(a *structs.Attachment) key { return needKey(a.Need, a.Volume) }),
	},
	stamp: func(a, old *structs.Attachment, c *Changes) {
		if a.ModifyIndex = c.Index; old == nil {
			a.CreateIndex = c.Index
		}
	},
	groupOf: func(a *structs.Attachment) (string, string) { return string(a.State), "" },
	log:     func(c *Changes) *[]Change[structs.Attachment] { return &c.Attachments },
}

func needKey(need structs.Need, k structs.VolumeKey) key {
	return keyOf(string(need), k.Namespace, k.ID)
}

// Attachment returns a volume's attachment on one node.
func (s *Snapshot) Attachment(k structs.VolumeKey, node structs.NodeID) *structs.Attachment {
	return attachments.get(s, keyOf(k.Namespace, k.ID, string(node)))
}

// Attachments lists a volume's attachments, by node.
func (s *Snapshot) Attachments(k structs.VolumeKey) iter.Seq[*structs.Attachment] {
	return attachments.list(s, primary, volumeKey(k))
}

// NodeAttachments lists a node's attachments, by volume.
func (s *Snapshot) NodeAttachments(node structs.NodeID) iter.Seq[*structs.Attachment] {
	return attachments.list(s, "node", keyOf(string(node)))
}

// UnneededAttachments lists those of a volume's attachments that are to be detached.
func (s *Snapshot) UnneededAttachments(k structs.VolumeKey) iter.Seq[*structs.Attachment] {
	return attachments.list(s, "need", needKey(structs.NeedNone, k))
}

// Obstruction returns an attachment that has to go before the volume is attached for the claim, or nil.
func (s *Snapshot) Obstruction(c *structs.Claim) *structs.Attachment {
	// One was checked against the others when it was made, so any other node's speaks for
	// all that are in use. Only those that are on their way out can differ from it.
	elsewhere := filter(s.Attachments(c.Volume), func(a *structs.Attachment) bool { return a.Node != c.Node })
	for _, a := range []*structs.Attachment{s.Attachment(c.Volume, c.Node), firstOf(elsewhere)} {
		if a != nil && a.Obstructs(c) {
			return a
		}
	}
	// A detach that is owed to an older record of the same machine must not come after this attach.
	if old := s.sameProviderNode(c.Volume, c.Node, c.ExternalNodeID); old != nil && (old.Fenced || old.Need == structs.NeedNone) {
		return old
	}
	return firstOf(filter(s.UnneededAttachments(c.Volume), func(a *structs.Attachment) bool { return a.Obstructs(c) }))
}

// sameProviderNode returns the volume's attachment to the same machine under another node ID, as after
// a reinstallation, or nil. To the provider the two are one.
func (s *Snapshot) sameProviderNode(k structs.VolumeKey, node structs.NodeID, externalNodeID string) *structs.Attachment {
	other := firstOf(filter(attachments.list(s, "external", keyOf(k.Namespace, k.ID, externalNodeID)), func(a *structs.Attachment) bool { return a.Node != node }))
	if other == nil || s.Format() == 1 {
		return nil
	}
	return other
}

// FenceOf says when an unpublishing claim no longer needs its node's word. a is the attachment on that node, or nil.
func (s *Snapshot) FenceOf(c *structs.Claim, a *structs.Attachment, rules structs.FenceRules) structs.Fence {
	return c.Fence(s.Volume(c.Volume), s.Node(c.Node), a, s.RulesFor(c, rules))
}

// RulesFor narrows a plugin's rules to one claim.
func (s *Snapshot) RulesFor(c *structs.Claim, rules structs.FenceRules) structs.FenceRules {
	if s.sameProviderNode(c.Volume, c.Node, c.ExternalNodeID) != nil {
		rules.DetachIsNoFence = true // none will be sent
	}
	return rules
}

func (tx *txn) putAttachment(a *structs.Attachment) {
	if attachments.put(tx, a) {
		tx.unsettled.add(place{a.Volume, a.Node})
	}
}

func (tx *txn) removeAttachment(a *structs.Attachment) {
	attachments.remove(tx, a)
	tx.unsettled.add(place{a.Volume, a.Node})
}

// retryAttachmentsNow retries failing attaches and detaches at once, as an edit may have mended them.
func (tx *txn) retryAttachmentsNow(k structs.VolumeKey) {
	for a := range tx.Attachments(k) {
		if a.Progress.Failure != nil {
			tx.putAttachment(a.ResetBackoff())
		}
	}
}

// settlePlace brings an attachment and the claims on its node into line with each other.
func (tx *txn) settlePlace(p place) {
	s := &tx.Snapshot
	a := tx.Attachment(p.volume, p.node)
	if a.ForReaders() {
		a = tx.makeWayForWriter(a)
	}
	follow := func(use string) {
		for claim := range claims.list(s, "node", useKey(p, use)) {
			claims.put(tx, claim.Follow(a))
		}
	}
	if a == nil || a.ModifyIndex == tx.changes.Index {
		follow(useMounted)
	}
	if a != nil && a.State == structs.Attached {
		follow(useAwaiting)
	}
	if a == nil {
		return
	}
	mounted := claims.first(s, "node", useKey(p, useMounted))
	awaiting := claims.first(s, "node", useKey(p, useAwaiting))
	var next *structs.Claim
	if waiter := firstOf(tx.Waiters(p.volume)); cmp.Or(mounted, awaiting) == nil && waiter != nil && tx.Holders(p.volume).IsNext(waiter) {
		next = waiter
	}
	attachments.put(tx, a.NeededBy(mounted, awaiting, next))
}
