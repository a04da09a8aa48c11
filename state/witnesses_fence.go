package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/witness"
	"github.com/pannier-io/pannier/structs/workload"
)

// CaseOf returns what the state knows of a silent node. The leader adds its clock and its time-outs.
func (s *Snapshot) CaseOf(node *structs.Node, settings structs.StorageSettings) witness.Case {
	c := witness.Case{Node: node, Stamp: s.stamp()}
	hasLease := func(length time.Duration) {
		if length > 0 {
			c.Lease = min(cmp.Or(c.Lease, length), length)
		}
	}
	for alloc := range s.NodeAllocs(node.ID) {
		hasLease(alloc.Group().StopOnClientAfter)
	}
	for claim := range filter(s.NodeClaims(node.ID), (*structs.Claim).MayBeMounted) {
		// A node that is only unmounting no longer hurries its heartbeats.
		if node.Status == structs.NodeDown {
			hasLease(claim.Lease.After)
		}
		c.Unleased = c.Unleased || claim.Lease.After == 0 && claim.Access.ExclusiveWriter()
		c.MaxWait = max(c.MaxWait, settings.For(claim.Plugin).MaxWaitForUnmount)
		if claim.State == structs.ClaimUnpublishing && claim.ReleaseWanted.After(c.Released) {
			c.Released = claim.ReleaseWanted
		}
	}
	c.MaxWait = cmp.Or(c.MaxWait, settings.Defaults.MaxWaitForUnmount)
	return c
}

// loseUnspared follows the node's going down. While its witnesses may be hearing from it, no writer or
// leased task could be replaced yet, so those are kept for its return, and so are the plugins of their mounts.
func (tx *txn) loseUnspared(node *structs.Node) {
	spared := map[structs.AllocID]bool{}
	plugins := map[structs.PluginID]bool{}
	for alloc := range tx.NodeAllocs(node.ID) {
		if !node.Spared() {
			break
		}
		claims := slices.Collect(tx.AllocClaims(alloc.ID))
		if !alloc.Live() || slices.ContainsFunc(claims, func(c *structs.Claim) bool { return !c.Granted }) {
			continue
		}
		if isLeased(alloc) || slices.ContainsFunc(claims, (*structs.Claim).NeedsWitnesses) {
			spared[alloc.ID] = !alloc.Group().WaitsForNode()
			for _, claim := range claims {
				plugins[claim.Plugin] = true
			}
		}
	}
	servesMount := func(p *workload.PluginConfig) bool { return plugins[p.ID] && p.Type.Provides(structs.PluginNode) }
	for alloc := range tx.NodeAllocs(node.ID) {
		if !spared[alloc.ID] && (!alloc.Live() || !slices.ContainsFunc(alloc.Group().Plugins(), servesMount)) {
			tx.loseOrAwait(alloc)
		}
	}
}

// loseSpared ends that wait, which counts towards max_wait_for_unmount.
func (tx *txn) loseSpared(id structs.NodeID) {
	node := tx.Node(id)
	if node.Status != structs.NodeDown || !node.Witnessed() {
		return
	}
	for alloc := range tx.NodeAllocs(id) {
		if alloc.Status == workload.AllocUnknown {
			continue
		}
		live := alloc.Live()
		tx.loseOrAwait(alloc)
		for old := range tx.AllocClaims(alloc.ID) {
			if live && old.State == structs.ClaimUnpublishing {
				claim := *old
				claim.ReleaseWanted = node.StatusSince
				tx.putClaim(&claim)
			}
		}
	}
}

// RevokeLeases gives up on a down node that has witnesses: its allocations are lost, and the witnesses are to refuse it.
// No lease fences until enough of them have.
type RevokeLeases struct{ Node structs.NodeID }

func (c *RevokeLeases) apply(tx *txn) error {
	old, err := tx.needNode(c.Node)
	switch {
	case err != nil:
		return err
	case old.Status != structs.NodeDown || !old.Witnessed():
		return errs.Errorf(errs.Stale, "node %s is back, or has no witnesses", c.Node.Short())
	case old.Witnesses.Revoked:
		return nil
	}
	node := tx.nodeEvent(old, "Cluster", "Leases revoked")
	node.Witnesses = witness.Revoke(old.Witnesses, tx.changes.Index)
	nodes.put(tx, node)
	tx.loseSpared(c.Node)
	return nil
}

// RecordTestimony has the state judge the witnesses' answers to a revocation.
type RecordTestimony struct {
	Node       structs.NodeID
	Revocation uint64
	// Answers count their Quiet up to the entry's time, or to some time before it.
	Answers []witness.Testimony
	// Unheard is how many nodes are silent, and not yet down.
	Unheard int
}

// Verdict returns the node's next row of witnesses, or nil if the answers decide nothing.
func (c *RecordTestimony) Verdict(s *Snapshot, now time.Time) *structs.Witnesses {
	node := s.Node(c.Node)
	if node == nil || !node.Witnessed() || !node.Witnesses.Revoked || node.Witnesses.Revocation != c.Revocation {
		return nil
	}
	massSilence := func() bool { return witness.MassSilence(node, s.DownNodes(), nodes.rowsIn(s, notDown, ""), c.Unheard) }
	if w := witness.Hear(node.Witnesses, c.Answers, massSilence, now); w != node.Witnesses {
		return w
	}
	return nil
}

func (c *RecordTestimony) apply(tx *txn) error {
	w := c.Verdict(&tx.Snapshot, tx.now)
	if w == nil {
		return errs.Errorf(errs.Stale, "the answers decide nothing about node %s", c.Node.Short())
	}
	old := tx.Node(c.Node)
	message := "Witnesses refuse to renew its leases"
	if !w.FoundDead.Equal(old.Witnesses.FoundDead) {
		message = "Node found dead by its witnesses"
	}
	node := tx.nodeEvent(old, "Cluster", message)
	node.Witnesses = w
	nodes.put(tx, node)
	return nil
}
