package state

import (
	"iter"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
)

// The indexes sort claims into a few groups, so that no decision has to read all of a volume's claims.
const (
	roleWaiting         = "w"
	roleTakenReader     = "tr"
	roleTakenWriter     = "tw"
	roleReleasingReader = "rr"
	roleReleasingWriter = "rw"

	useMounted  = "m" // may be mounted
	useAwaiting = "a" // taken, and never yet ready
	useOther    = "o"
)

var claims = &table[structs.Claim]{
	id: claimTable, name: "claims",
	key: func(c *structs.Claim) key { return claimKey(c.Key()) },
	indexes: map[string]index[structs.Claim]{
		"alloc": func(c *structs.Claim) key { return keyOf(string(c.Alloc)) },
		"role":  func(c *structs.Claim) key { return roleKey(c.Volume, roleOf(c)).ordered(c.CreateIndex) },
		"node":  func(c *structs.Claim) key { return useKey(place{c.Volume, c.Node}, useOf(c)) },
		"unsettled": when(
			func(c *structs.Claim) bool { return !c.Settled() },
			func(c *structs.Claim) key { return volumeKey(c.Volume).ordered(^uint64(c.State)) }),
		"mounting": when(
			func(c *structs.Claim) bool { return c.Settled() && !c.Mounted },
			func(c *structs.Claim) key { return volumeKey(c.Volume) }),
	},
	stamp: func(claim, old *structs.Claim, c *Changes) {
		if claim.ModifyIndex = c.Index; old != nil {
			claim.CreateIndex = old.CreateIndex
		} else if claim.MountedAs == "" { // one that follows its disk keeps its age
			claim.CreateIndex = c.Index
		}
	},
	groupOf: func(c *structs.Claim) (string, string) { return c.State.String(), "" },
	log:     func(c *Changes) *[]Change[structs.Claim] { return &c.Claims },
}

func claimKey(k structs.ClaimKey) key              { return keyOf(k.Volume.Namespace, k.Volume.ID, string(k.Alloc)) }
func roleKey(k structs.VolumeKey, role string) key { return keyOf(k.Namespace, k.ID, role) }

func useKey(p place, use string) key {
	return keyOf(string(p.node), p.volume.Namespace, p.volume.ID).then(use)
}

func roleOf(c *structs.Claim) string {
	switch taken := c.State == structs.ClaimTaken; {
	case c.State == structs.ClaimWaiting:
		return roleWaiting
	case taken && c.Access.ReadOnly:
		return roleTakenReader
	case taken:
		return roleTakenWriter
	case c.Access.ReadOnly:
		return roleReleasingReader
	}
	return roleReleasingWriter
}

func useOf(c *structs.Claim) string {
	switch {
	case c.MayBeMounted():
		return useMounted
	case c.State == structs.ClaimTaken:
		return useAwaiting
	}
	return useOther
}

// Claim returns one claim.
func (s *Snapshot) Claim(k structs.ClaimKey) *structs.Claim { return claims.get(s, claimKey(k)) }

// Claims lists a volume's claims, waiting ones too.
func (s *Snapshot) Claims(k structs.VolumeKey) iter.Seq[*structs.Claim] {
	return claims.list(s, primary, volumeKey(k))
}

// AllocClaims lists an allocation's claims.
func (s *Snapshot) AllocClaims(id structs.AllocID) iter.Seq[*structs.Claim] {
	return claims.list(s, "alloc", keyOf(string(id)))
}

// NodeClaims lists a node's claims, by volume.
func (s *Snapshot) NodeClaims(id structs.NodeID) iter.Seq[*structs.Claim] {
	return claims.list(s, "node", keyOf(string(id)))
}

// ClaimsAt lists a volume's claims on one node.
func (s *Snapshot) ClaimsAt(k structs.VolumeKey, node structs.NodeID) iter.Seq[*structs.Claim] {
	return claims.list(s, "node", useKey(place{k, node}, ""))
}

// UnsettledClaims lists those of a volume's claims that are not simply in use, the furthest on first.
func (s *Snapshot) UnsettledClaims(k structs.VolumeKey) iter.Seq[*structs.Claim] {
	return claims.list(s, "unsettled", volumeKey(k))
}

// Waiters lists a volume's waiting claims, oldest first.
func (s *Snapshot) Waiters(k structs.VolumeKey) iter.Seq[*structs.Claim] {
	return claims.list(s, "role", roleKey(k, roleWaiting))
}

// Holders returns a few claims that stand for all that hold the volume. Its cost does not depend on their number.
func (s *Snapshot) Holders(k structs.VolumeKey) (holders structs.Holders) {
	for _, role := range []string{roleTakenWriter, roleTakenReader, roleReleasingWriter, roleReleasingReader} {
		if claim := claims.first(s, "role", roleKey(k, role)); claim != nil {
			holders = append(holders, claim)
		}
	}
	return holders
}

func (s *Snapshot) capabilitiesInUse(k structs.VolumeKey) (inUse []structs.Capability) {
	for _, claim := range slices.AppendSeq(s.Holders(k), s.Waiters(k)) {
		inUse = append(inUse, claim.Access.Capability)
	}
	return inUse
}

func (tx *txn) putClaim(c *structs.Claim) bool {
	if !claims.put(tx, c) {
		return false
	}
	tx.setUnusedSince(c.Volume, time.Time{})
	tx.touchClaim(c)
	return true
}

func (tx *txn) removeClaim(c *structs.Claim) {
	claims.remove(tx, c)
	tx.admissible.add(c.Volume)
	tx.touchClaim(c)
	if firstOf(tx.Claims(c.Volume)) != nil {
		return
	}
	tx.setUnusedSince(c.Volume, tx.now)
	if v := tx.Volume(c.Volume); v != nil && v.Owner != "" {
		tx.markDeleted(c.Volume, true, nil)
	}
}

// touchClaim queues each attachment whose need the claim's change can alter.
func (tx *txn) touchClaim(c *structs.Claim) {
	tx.unsettled.add(place{c.Volume, c.Node})
	if waiter := firstOf(tx.Waiters(c.Volume)); waiter != nil {
		tx.unsettled.add(place{c.Volume, waiter.Node})
	}
	for a := range attachments.list(&tx.Snapshot, "need", needKey(structs.NeedWaiter, c.Volume)) {
		tx.unsettled.add(place{c.Volume, a.Node})
	}
}
