package witness

import (
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"strconv"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
)

// TestLeaseSimulation plays histories of one leased writer, through this package's rules and the fence table. With no
// store, workers or plugins, one costs a small part of a history in package volumewatcher, which has witnesses too.
func TestLeaseSimulation(t *testing.T) {
	first, count := uint64(1), setting(t, "PANNIER_SIM_HISTORIES", 2000)
	if seed := setting(t, "PANNIER_SIM_SEED", 0); seed > 0 {
		first, count = seed, 1
	}
	gcPercent := debug.SetGCPercent(800)
	t.Cleanup(func() { debug.SetGCPercent(gcPercent) })
	const shards = 2
	for shard := range min(shards, count) {
		t.Run(fmt.Sprint("shard ", shard), func(t *testing.T) {
			t.Parallel()
			var histories, moves int
			for seed := first + shard; seed < first+count; seed += shards {
				w := play(seed, noMistake)
				must.NoError(t, w.broken, must.Sprint("seed ", seed))
				if seed%8 < shards {
					must.NoError(t, w.recovers(), must.Sprint("seed ", seed))
				}
				histories, moves = histories+1, moves+w.moves
			}
			t.Logf("%d histories, in which the volume moved %d times", histories, moves)
			must.GreaterEq(t, histories/4, moves)
		})
	}
}

// mistake is a duty that the code around the rules could neglect.
type mistake string

const (
	noMistake         mistake = ""
	countsFromReply   mistake = "the holder counts from the reply"
	refusalNotSynced  mistake = "a witness answers before its refusal is on disk"
	trustsOldLeader   mistake = "a new leader trusts the clock of the last"
	clonesNotNoticed  mistake = "another machine answers for a witness"
	restoreKeepsRow   mistake = "a restored backup is trusted"
	absenceEndsAtOnce mistake = "an absence ends before the lease is cut"
)

func TestLeaseSimulationNoticesEachMistake(t *testing.T) {
	for _, m := range []mistake{countsFromReply, refusalNotSynced, trustsOldLeader, clonesNotNoticed, restoreKeepsRow, absenceEndsAtOnce} {
		t.Run(string(m), func(t *testing.T) {
			seed := uint64(1)
			for ; play(seed, m).broken == nil; seed++ {
				must.Less(t, 20_000, seed)
			}
			t.Log("two writers with seed", seed)
		})
	}
}

func setting(t *testing.T, name string, fallback uint64) uint64 {
	if os.Getenv(name) == "" {
		return fallback
	}
	value, err := strconv.ParseUint(os.Getenv(name), 10, 64)
	must.NoError(t, err, must.Sprint(name))
	return value
}

func play(seed uint64, m mistake) *world {
	w := newWorld(seed, m)
	w.pass(w.within(2 * leaseLength))
	w.lossRate = pick(w, 0, 0.05, 0.3)
	for range 10 {
		w.randomFault()
		w.pass(w.within(pick(w, time.Second, leaseLength, 2*leaseLength)))
	}
	w.pass(3 * leaseLength)
	return w
}

func (w *world) randomFault() {
	h, other, lasts := w.holder, pick(w, w.machines[1:]...), w.within(pick(w, leaseLength, 4*leaseLength, 8*leaseLength))
	switch w.rng.IntN(16) {
	case 0, 1:
		w.cut(h, servers, lasts)
	case 2:
		w.cut(servers, h, lasts)
	case 3:
		w.isolate(lasts)
	case 4:
		w.cut(pick(w, h, servers), other, lasts)
	case 5:
		w.cut(other, pick(w, h, servers), lasts)
	case 6:
		// The partition shifts: each witness in turn is out of the holder's reach.
		w.cut(h, servers, lasts)
		for i, m := range w.machines[1:] {
			w.after(time.Duration(i)*leaseLength/2, func() { w.cut(h, m, w.within(2*leaseLength)) })
		}
	case 7, 8:
		w.chooseWitnesses()
		if w.chance(0.5) {
			w.after(w.within(leaseLength/2), func() { w.cut(pick(w, h, servers), pick(w, h, servers), lasts) })
		}
	case 9:
		pick(w, h, other, other).restartAgent(w.within(leaseLength))
	case 10:
		pick(w, h, other, other).reboot(w.within(leaseLength))
	case 11:
		w.elect(pick(w, 0, lasts), w.newClock())
	case 12:
		w.cut(h, servers, lasts)
		w.giveUpEarly(lasts)
	case 13:
		w.cut(h, servers, lasts)
		w.clone(other)
	case 14:
		w.restore()
		if w.chance(0.5) {
			w.cut(h, servers, lasts)
		}
	case 15:
		if w.allowsAbsence {
			w.leave(w.within(leaseLength))
			w.after(w.within(2*leaseLength), func() { w.isolate(lasts) })
		}
	}
}

// giveUpEarly has to be safe at any moment, even if witnesses crash just after they have refused.
func (w *world) giveUpEarly(lasts time.Duration) {
	if w.giveUp(); w.leads() && !w.inquiring {
		w.inquiring = true
		w.round(w.term)
	}
	crashRate := pick(w, 0, 0.3, 0.9)
	for _, m := range w.machines[1:] {
		if w.chance(crashRate) {
			w.cut(servers, m, lasts)
			m.restartAgent(w.within(time.Second))
		}
	}
}

func (w *world) isolate(lasts time.Duration) {
	w.cut(w.holder, servers, lasts)
	for _, m := range w.machines[1:] {
		w.cut(w.holder, m, lasts)
	}
}

// recovers ends the faults. Then the writer has to outlast the servers, and to be replaced in time once its machine dies.
func (w *world) recovers() error {
	w.lossRate = 0
	w.pass(12 * leaseLength)
	// The leader's choice drops those that are displaced, and may then take them again.
	for _, wanted := range [][]structs.NodeID{nil, nodeIDs[1:4]} {
		w.want(wanted)
		w.pass(2 * leaseLength)
	}
	starts := w.starts
	w.elect(3*leaseLength, w.clock)
	if w.pass(4 * leaseLength); w.starts != starts || w.lapsed() {
		return fmt.Errorf("the writer did not outlast the servers, with witnesses %+v", w.row.Witnesses)
	}
	w.holder.reboot(math.MaxInt64 / 2)
	if w.pass(leaseLength + 6*time.Second); !w.moved {
		return fmt.Errorf("the volume has not left its dead node, with witnesses %+v", w.row.Witnesses)
	}
	return w.broken
}
