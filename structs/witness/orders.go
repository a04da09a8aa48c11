package witness

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pannier-io/pannier/structs"
)

// Stamp places a message in a cluster's history.
type Stamp struct {
	Cluster      string
	Epoch, Index uint64
}

// covers reports whether s is no earlier than other, in the same cluster.
func (s Stamp) covers(other Stamp) bool {
	return s.Cluster == other.Cluster && cmp.Or(cmp.Compare(s.Epoch, other.Epoch), cmp.Compare(s.Index, other.Index)) >= 0
}

func (s Stamp) after(other Stamp) bool { return s != other && s.covers(other) }

// Orders are all that the state says of one node's part, as a holder and as a witness.
type Orders struct {
	Stamp Stamp
	// Witnesses is nil if it has none. Peers has those that it is to call.
	Witnesses *structs.Witnesses
	Peers     map[structs.NodeID]structs.Peer
	Duties    []Duty
	// Absent is the run of an agent whose absence has not been ended.
	Absent string
}

// Same reports whether two orders from one state differ in no more than their stamps.
func (o *Orders) Same(other *Orders) bool {
	return o.Witnesses == other.Witnesses && o.Absent == other.Absent && maps.Equal(o.Peers, other.Peers) && slices.Equal(o.Duties, other.Duties)
}

// Duty enrols a witness for one holder.
type Duty struct {
	Holder structs.NodeID
	Peer   structs.Peer
	// Revocation makes a duty that was revoked and restored differ from what it was, so that it is sent again.
	Revocation uint64
	Revoked    bool
}

// Serving returns the members that have a duty.
func Serving(w *structs.Witnesses) []structs.NodeID {
	if w == nil {
		return nil
	}
	return without(w.Members(), w.Displaced)
}

func majority(of int) int { return of/2 + 1 }

// blocking is how many must refuse to leave no majority.
func blocking(of int) int { return of - majority(of) + 1 }

func without(set, others []structs.NodeID) (rest []structs.NodeID) {
	return where(set, func(id structs.NodeID) bool { return !slices.Contains(others, id) })
}

func among(set, others []structs.NodeID) (both []structs.NodeID) {
	return where(set, func(id structs.NodeID) bool { return slices.Contains(others, id) })
}

// where returns a new slice, or nil if it would be empty.
func where(set []structs.NodeID, keep func(structs.NodeID) bool) (kept []structs.NodeID) {
	for _, id := range set {
		if keep(id) {
			kept = append(kept, id)
		}
	}
	return kept
}
