package witness

import (
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
)

// Record is what a witness stores. It may be used again only on the same boot of the same machine.
type Record struct {
	Duties []Duty
	// Listed is the stamp of the duties. Floor may be that of a later revocation: nothing from before it is obeyed.
	Listed, Floor Stamp
}

// Witness is a node's side of its duties to others. Moments are on its boot clock.
type Witness struct {
	Record
	// assumed is no earlier than any grant that it has forgotten.
	assumed        time.Duration
	granted, heard map[structs.NodeID]time.Duration
}

// Start returns a witness that takes itself to have granted just now. With the zero record it grants nothing until it is enrolled.
func Start(saved Record, now time.Duration) *Witness {
	return &Witness{Record: saved, assumed: now, granted: map[structs.NodeID]time.Duration{}, heard: map[structs.NodeID]time.Duration{}}
}

// Follow takes the duties, unless it knows of something later. The first orders
// after Start must be from a leader whose term was confirmed after that.
func (w *Witness) Follow(o *Orders) {
	if w.Floor.after(o.Stamp) {
		return
	}
	w.Record = Record{Duties: o.Duties, Listed: o.Stamp, Floor: o.Stamp}
	for holder := range w.heard {
		if w.Duty(holder) == nil {
			w.assumed = max(w.assumed, w.granted[holder])
			delete(w.granted, holder)
			delete(w.heard, holder)
		}
	}
}

// Duty returns nil if the node is no witness of the holder.
func (w *Witness) Duty(holder structs.NodeID) *Duty {
	if i := slices.IndexFunc(w.Duties, func(d Duty) bool { return d.Holder == holder }); i >= 0 {
		return &w.Duties[i]
	}
	return nil
}

// Grant answers a holder that has proved to have the key.
func (w *Witness) Grant(holder structs.NodeID, key string, now time.Duration) bool {
	duty := w.Duty(holder)
	if duty == nil || duty.Peer.Key != key {
		return false
	}
	if w.heard[holder] = now; !duty.Revoked {
		w.granted[holder] = now
	}
	return !duty.Revoked
}

// Question is what the leader asks a witness about a silent holder.
type Question struct {
	Holder structs.NodeID
	// Revocation, unless it is zero, is the entry that has revoked the leases.
	Revocation Stamp
	// Probe asks whether the machine is there. A call from it within Recent shows that it is.
	Probe  bool
	Recent time.Duration
}

// Outcome is that of a probe.
type Outcome string

// The outcomes. A refused connection is Alive. A probe that could not be made has none.
const (
	Alive  Outcome = "alive"
	Silent Outcome = "silent"
)

// Testimony is a witness's answer.
type Testimony struct {
	Witness structs.NodeID
	// Quiet is at most the time since its last grant.
	Quiet time.Duration
	// Refusing is true if it grants nothing more, until orders from after the revocation say so.
	Refusing bool
	Outcome  Outcome
}

// Testify answers the question. After a revocation, the Record has to be on disk before the answer is sent.
// If it returns an address, the outcome is that of a probe there.
func (w *Witness) Testify(q Question, now time.Duration) (t Testimony, probe string) {
	if q.Revocation != (Stamp{}) {
		w.revoke(q.Holder, q.Revocation)
	}
	duty := w.Duty(q.Holder)
	t.Quiet = now - max(w.assumed, w.granted[q.Holder])
	t.Refusing = q.Revocation != (Stamp{}) && (duty == nil || duty.Revoked)
	switch heard, ever := w.heard[q.Holder]; {
	case !q.Probe || duty == nil:
	case ever && now-heard < q.Recent:
		t.Outcome = Alive
	default:
		probe = duty.Peer.Address
	}
	return t, probe
}

func (w *Witness) revoke(holder structs.NodeID, at Stamp) {
	if w.Listed.covers(at) {
		return
	}
	if !w.Floor.covers(at) {
		w.Floor = at
	}
	w.Duties = slices.Clone(w.Duties)
	if duty := w.Duty(holder); duty != nil {
		duty.Revoked = true
	}
}
