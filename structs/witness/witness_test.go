package witness

import (
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
)

type ids = []structs.NodeID

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func at(index uint64) Stamp { return Stamp{Cluster: "c", Index: index} }

func ordersFor(index uint64, w *structs.Witnesses) *Orders {
	o := &Orders{Stamp: at(index), Witnesses: w, Peers: map[structs.NodeID]structs.Peer{}}
	for _, id := range Serving(w) {
		o.Peers[id] = structs.Peer{}
	}
	return o
}

func TestARenewalTakesAMajorityOfEachHalf(t *testing.T) {
	var h Holder
	h.Follow(ordersFor(1, &structs.Witnesses{Wanted: ids{"x"}, Voters: ids{"a", "b", "c"}}))
	h.Granted("x", 90)
	h.Granted("a", 30)
	must.Zero(t, h.Renewed())
	h.Granted("b", 20)
	must.Eq(t, 20, h.Renewed())

	h.Follow(ordersFor(3, &structs.Witnesses{Voters: ids{"a", "b", "c"}, Next: ids{"x", "y"}, Joint: true}))
	h.Follow(ordersFor(2, &structs.Witnesses{Voters: ids{"a"}}))
	must.Zero(t, h.Renewed())
	h.Granted("y", 80)
	must.Eq(t, 20, h.Renewed())
}

func TestVotersChangeOnlyByAnAcknowledgedJointStep(t *testing.T) {
	w := Want(nil, ids{"a", "b", "c"}, 1)
	must.False(t, w.Joint)
	w = Reported(w, Report{Reached: ids{"a", "b", "stranger"}, Unreached: ids{"c"}}, 2, noon)
	w = Reported(w, Report{Version: 1}, 3, noon)
	must.Eq(t, &structs.Witnesses{Wanted: ids{"a", "b", "c"}, Reached: ids{"a", "b"}, Unreached: ids{"c"}, Next: ids{"a", "b"}, Joint: true, Version: 2}, w)

	w = Reported(Want(w, ids{"a"}, 4), Report{Version: 2}, 5, noon)
	must.Eq(t, &structs.Witnesses{Wanted: ids{"a"}, Reached: ids{"a"}, Voters: ids{"a", "b"}, Next: ids{"a"}, Joint: true, Version: 5, Changed: noon}, w)
}

func TestARefusalOutlastsOlderOrdersAndARestart(t *testing.T) {
	enrol := func(index uint64) *Orders {
		return &Orders{Stamp: at(index), Duties: []Duty{{Holder: "h", Peer: structs.Peer{Key: "k"}}, {Holder: "other"}}}
	}
	w := Start(Record{}, 10)
	must.False(t, w.Grant("h", "k", 11))
	w.Follow(enrol(1))
	must.False(t, w.Grant("h", "a clone's", 12))
	must.True(t, w.Grant("h", "k", 13))

	w.Testify(Question{Holder: "other", Revocation: at(6)}, 19)
	answer, _ := w.Testify(Question{Holder: "h", Revocation: at(5)}, 20)
	must.Eq(t, Testimony{Quiet: 7, Refusing: true}, answer)
	w = Start(w.Record, 30)
	w.Follow(enrol(4))
	must.False(t, w.Grant("h", "k", 31))
	answer, _ = w.Testify(Question{Holder: "h"}, 32)
	must.Eq(t, 2, answer.Quiet)

	w.Follow(enrol(7))
	answer, _ = w.Testify(Question{Holder: "h", Revocation: at(5)}, 33)
	must.False(t, answer.Refusing)
	must.True(t, w.Grant("h", "k", 34))
	w.Follow(&Orders{Stamp: at(8)})
	answer, _ = w.Testify(Question{Holder: "h"}, 35)
	must.Eq(t, 1, answer.Quiet)
}

func TestTheLastGrantIsThatOfTheQuietestBlockingSet(t *testing.T) {
	w := &structs.Witnesses{Voters: ids{"a", "b", "c"}, Revoked: true}
	refuses := func(id structs.NodeID, quiet time.Duration) Testimony {
		return Testimony{Witness: id, Quiet: quiet, Refusing: true}
	}
	must.EqOp(t, w, Hear(w, []Testimony{refuses("a", 9), refuses("a", 9), {Witness: "b"}, refuses("x", 9)}, nil, noon))
	must.Eq(t, noon.Add(-1), Hear(w, []Testimony{refuses("a", 9), refuses("b", 1)}, nil, noon).LastGrant)
	must.Eq(t, noon.Add(-5), Hear(w, []Testimony{refuses("a", 9), refuses("b", 1), refuses("c", 5)}, nil, noon).LastGrant)
}

func TestFoundDeadTakesAMajorityAndNoDissent(t *testing.T) {
	w := &structs.Witnesses{Voters: ids{"a", "b", "c"}}
	a, b := Testimony{Witness: "a", Outcome: Silent}, Testimony{Witness: "b", Outcome: Silent}
	must.True(t, dead(w, []Testimony{a, b}))
	must.False(t, dead(w, []Testimony{a, {Witness: "b"}}))
	must.False(t, dead(w, []Testimony{a, b, {Witness: "c", Outcome: Alive}}))
}

func TestNodesThatWereDownLongBeforeAreNoMassSilence(t *testing.T) {
	down := &structs.Node{Status: structs.NodeDown, StatusSince: noon}
	old := &structs.Node{Status: structs.NodeDown, StatusSince: noon.Add(-time.Hour)}
	mass := func(up, unheard int, all ...*structs.Node) bool {
		return MassSilence(down, slices.Values(all), up, unheard)
	}
	must.False(t, mass(2, 0, down, old, old, old))
	must.False(t, mass(2, 0, down, down))
	must.False(t, mass(1, 1, down))
	must.True(t, mass(2, 1, down))
}

func TestChoice(t *testing.T) {
	in := func(id structs.NodeID) Candidate {
		return Candidate{Node: id, Zone: string(id[:1]), Machine: string(id)}
	}
	choose := func(w structs.Witnesses, pool ...structs.NodeID) ids {
		var present, others []Candidate
		for _, id := range w.Wanted {
			present = append(present, in(id))
		}
		for _, id := range pool {
			others = append(others, in(id))
		}
		wanted, _ := Choose(in("a0"), &w, present, func() []Candidate { return others })
		return wanted
	}
	must.Eq(t, ids{"b1", "c1", "b2"}, choose(structs.Witnesses{}, "a0", "a1", "b1", "b2", "c1"))
	must.Eq(t, ids{"b1", "b2", "a1"}, choose(structs.Witnesses{}, "a1", "a2", "b1", "b2", "b3"))
	must.Eq(t, ids{"a1", "a2", "a3"}, choose(structs.Witnesses{Wanted: ids{"a1", "a2", "a3"}}, "b1"))
	blocked := ids{"b1", "b2", "b3", "b4", "b5"}
	must.Eq(t, append(ids{"c1"}, blocked...), choose(structs.Witnesses{Wanted: blocked, Unreached: blocked}, "c1", "c2"))
}
