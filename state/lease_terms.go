package state

import "github.com/pannier-io/pannier/structs"

// lengthenLeases is for a node that has gone back to a release which gives a leased task its whole kill timeout.
// That agent starts no such task before it has registered.
func (tx *txn) lengthenLeases(node *structs.Node) {
	for old := range tx.NodeAllocs(node.ID) {
		if old.LeaseStopTime == 0 {
			continue
		}
		alloc := *old
		alloc.LeaseStopTime = 0
		tx.putAlloc(&alloc)
		for old := range tx.AllocClaims(alloc.ID) {
			claim := *old
			claim.Lease = alloc.Lease(node)
			tx.putClaim(&claim)
		}
	}
}
