package witness

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
)

const (
	leaseLength  = 10 * time.Second
	stopTime     = 3 * time.Second
	heartbeatTTL = 10 * time.Second
	maxWait      = 45 * time.Second
	// syncTime is the part of the fence's margin that is not for drift.
	syncTime = time.Second
)

// nodeIDs has the holder first.
var nodeIDs = []structs.NodeID{"holder", "a", "b", "c", "d"}

// servers stands for the leader at one end of a link.
var servers = &machine{}

type link struct{ from, to *machine }

type event struct {
	at  time.Duration
	run func()
}

// world is one leased writer, the nodes that may be its witnesses, and the servers. now is the true time, which none of them knows.
type world struct {
	rng      *rand.Rand
	mistake  mistake
	now      time.Duration
	events   []event // the next is last
	lossRate float64
	cutUntil map[link]time.Duration
	// drift is how far a clock's rate may be off. The margin bears less of it over the minutes of an absence.
	drift         float64
	allowsAbsence bool

	holder   *machine
	machines []*machine
	leader

	// deadline is the supervisor's, on the holder's clock. It is zero with no task.
	deadline time.Duration
	// moved is true while a second writer has the volume.
	moved         bool
	starts, moves int
	broken        error
}

func newWorld(seed uint64, m mistake) *world {
	w := &world{rng: rand.New(rand.NewPCG(seed, 0)), mistake: m, cutUntil: map[link]time.Duration{}, drift: 0.025}
	if w.allowsAbsence = w.chance(0.3); w.allowsAbsence {
		w.drift = 0.001
	}
	w.record = record{row: &structs.Node{ID: nodeIDs[0], Status: structs.NodeReady}, stamp: Stamp{Cluster: "cluster"}}
	w.elect(0, w.newClock())
	for _, id := range nodeIDs {
		w.addMachine(id)
	}
	w.holder = w.machines[0]
	w.chooseWitnesses()
	w.tick()
	return w
}

func (w *world) chance(p float64) bool { return p > 0 && w.rng.Float64() < p }

func (w *world) within(d time.Duration) time.Duration { return time.Duration(w.rng.Int64N(int64(d))) }

func pick[T any](w *world, options ...T) T { return options[w.rng.IntN(len(options))] }

func (w *world) after(d time.Duration, run func()) {
	i := len(w.events)
	for i > 0 && w.events[i-1].at <= w.now+d {
		i--
	}
	w.events = slices.Insert(w.events, i, event{w.now + d, run})
}

func (w *world) pass(d time.Duration) {
	end := w.now + d
	for last := len(w.events) - 1; last >= 0 && w.events[last].at <= end; last = len(w.events) - 1 {
		e := w.events[last]
		w.events, w.now = w.events[:last], e.at
		e.run()
	}
	w.now = end
}

// cut stops messages in one direction.
func (w *world) cut(from, to *machine, lasts time.Duration) {
	w.cutUntil[link{from, to}] = max(w.cutUntil[link{from, to}], w.now+lasts)
}

// send delivers a message at once, late, twice or never.
func (w *world) send(from, to *machine, deliver func()) {
	switch {
	case w.now < w.cutUntil[link{from, to}]:
	case !w.chance(w.lossRate):
		deliver()
	case w.chance(0.2):
		deliver()
		fallthrough
	case w.chance(0.7):
		w.after(w.within(pick(w, time.Second, leaseLength, 4*leaseLength)), deliver)
	}
}

// clock runs at a rate of its own, from a start of its own.
type clock struct {
	rate   float64
	offset time.Duration
}

func (w *world) newClock() clock {
	return clock{rate: 1 + w.drift*pick(w, -1, 0, 1.0), offset: time.Minute + w.within(time.Minute)}
}

func (c clock) at(now time.Duration) time.Duration {
	return time.Duration(float64(now)*c.rate) + c.offset
}

func (w *world) tick() {
	for _, m := range w.machines {
		m.work()
	}
	w.inquire()
	w.awaitFence()
	w.after(leaseLength/4, w.tick)
}

func (w *world) lapsed() bool { return w.holder.now() >= w.deadline }

// renew is the supervisor's part.
func (w *world) renew(from time.Duration) {
	if !w.lapsed() {
		w.deadline = max(w.deadline, from+leaseLength)
	}
}

// startWriter gives the volume back to the holder, once its last task has stopped.
func (w *world) startWriter(from time.Duration) {
	if w.lapsed() && w.holder.now()-from < leaseLength/2 && w.row.Status == structs.NodeReady {
		w.deadline, w.moved = from+leaseLength, false
		w.starts++
	}
}

// awaitFence starts a second writer at the first moment that the fence allows. Nobody ever tells the first to stop.
func (w *world) awaitFence() {
	if w.moved || !w.leads() || w.row.Status != structs.NodeDown {
		return
	}
	claim := structs.Claim{
		Access: structs.Access{Capability: structs.Capability{AccessMode: structs.SingleNodeWriter}},
		Lease:  structs.Lease{After: leaseLength, StopTime: stopTime},
	}
	rules := structs.FenceRules{MaxWait: maxWait, OnTimeout: true, LeaderSince: w.elected, DetachIsNoFence: true}
	if w.mistake == trustsOldLeader {
		rules.LeaderSince = time.Time{}
	}
	switch fence := claim.Fence(&structs.Volume{}, w.row, nil, rules); {
	case fence.Due(w.time()):
		w.moved = true
		w.moves++
		if left := w.deadline + stopTime + syncTime - w.holder.now(); w.deadline != 0 && left > 0 {
			w.broken = fmt.Errorf("two writers at %v: the first has %v left, with witnesses %+v", w.now, left, w.row.Witnesses)
		}
	case fence.Kind != "" && fence.At.Sub(w.time()) < leaseLength/3:
		w.after(fence.At.Sub(w.time())+time.Millisecond, w.awaitFence)
	}
}
