package witness

import (
	"maps"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
)

// Holder is a node's side of its own witnesses. Moments are on its boot clock. The zero value has none.
//
// The exported fields have to be on disk before a Report is sent. They may be used again only on the same boot of the same machine.
type Holder struct {
	Stamp     Stamp
	Witnesses structs.Witnesses
	Peers     map[structs.NodeID]structs.Peer

	granted map[structs.NodeID]time.Duration
	reached map[structs.NodeID]bool
}

// Follow takes the orders, unless it has had later ones.
func (h *Holder) Follow(o *Orders) {
	if h.Stamp.after(o.Stamp) {
		return
	}
	h.Stamp, h.Witnesses, h.Peers = o.Stamp, structs.Witnesses{}, o.Peers
	if o.Witnesses != nil {
		h.Witnesses = *o.Witnesses
	}
	maps.DeleteFunc(h.granted, func(id structs.NodeID, _ time.Duration) bool { return !h.calls(id) })
	maps.DeleteFunc(h.reached, func(id structs.NodeID, _ bool) bool { return !h.calls(id) })
}

func (h *Holder) calls(id structs.NodeID) bool {
	_, listed := h.Peers[id]
	return listed
}

// Granted records the grant of a request that was sent at the moment given.
func (h *Holder) Granted(witness structs.NodeID, sent time.Duration) {
	if h.granted == nil {
		h.granted = map[structs.NodeID]time.Duration{}
	}
	if h.calls(witness) {
		h.granted[witness] = max(h.granted[witness], sent)
	}
}

// Renewed returns the moment from which the witnesses let leases run, or zero.
func (h *Holder) Renewed() time.Duration {
	renewed := h.renewedBy(h.Witnesses.Voters)
	if h.Witnesses.Joint {
		renewed = min(renewed, h.renewedBy(h.Witnesses.Next))
	}
	return renewed
}

func (h *Holder) renewedBy(voters []structs.NodeID) time.Duration {
	if len(voters) == 0 {
		return 0
	}
	grants := make([]time.Duration, len(voters))
	for i, id := range voters {
		grants[i] = h.granted[id]
	}
	slices.Sort(grants)
	return grants[len(grants)-majority(len(grants))]
}

// Tried records whether the witness and the node can each call the other.
func (h *Holder) Tried(witness structs.NodeID, reached bool) {
	if h.reached == nil {
		h.reached = map[structs.NodeID]bool{}
	}
	if h.calls(witness) {
		h.reached[witness] = reached
	}
}

// Report is a holder's word to the leader. It promises to use no witnesses from before the version.
type Report struct {
	Epoch, Version     uint64
	Reached, Unreached []structs.NodeID
}

// Report returns what the state has yet to be told, or nil.
func (h *Holder) Report() *Report {
	w := &h.Witnesses
	r := &Report{Epoch: h.Stamp.Epoch, Version: w.Version}
	for _, id := range w.Wanted {
		switch reached, tried := h.reached[id]; {
		case reached && !slices.Contains(w.Reached, id):
			r.Reached = append(r.Reached, id)
		case tried && !reached && !slices.Contains(w.Unreached, id):
			r.Unreached = append(r.Unreached, id)
		}
	}
	if len(r.Reached)+len(r.Unreached) == 0 && !w.Joint && !w.Unknown {
		return nil
	}
	return r
}

// Trying reports whether a new witness has no outcome yet, so that a Report may soon say more.
func (h *Holder) Trying() bool {
	return slices.ContainsFunc(without(without(h.Witnesses.Wanted, h.Witnesses.Reached), h.Witnesses.Unreached), func(id structs.NodeID) bool {
		_, tried := h.reached[id]
		return !tried
	})
}
