package state

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/google/uuid"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// handOver gives the volume to a new allocation on the node, by the entries of a real move.
func (f *fixture) handOver(volume string, node structs.NodeID, to structs.AllocID) {
	call := func(step structs.Step, claim *structs.Claim) {
		intent := f.do(&BeginCall{Call: Call{Volume: claim.Volume, Step: step, Node: claim.Node, Alloc: claim.Alloc}, Instance: node})
		f.do(&EndCall{Volume: claim.Volume, Intent: intent.Index, Result: structs.ControllerResult{Took: 1e9}})
	}
	old := firstOf(f.snap().Claims(inDefault(volume)))
	if to != "" {
		f.place("app", node, structs.SingleNodeWriter, []string{volume}, to)
	}
	if old != nil {
		f.do(&Report{
			Node: old.Node, Allocs: []workload.AllocUpdate{{ID: old.Alloc, Status: workload.AllocComplete}},
			Claims: []structs.ClaimReport{{Claim: old.Key(), Step: structs.StepNodeUnpublish}},
		})
		call(structs.StepControllerUnpublish, old)
		f.do(&FreeClaim{Claim: old.Key()})
	}
	if next := firstOf(f.snap().Claims(inDefault(volume))); next != nil {
		call(structs.StepControllerPublish, next)
	}
}

// The cost of admitting a reader must not depend on how many there are.
func TestThousandthReaderAllocatesLikeTheTenth(t *testing.T) {
	f := newFixture(t)
	f.do(register("default", "db"))
	readers := 0
	admit := func() {
		readers++
		f.place("app", "a", structs.MultiNodeReader, []string{"db"}, structs.AllocID(fmt.Sprint(readers)))
	}
	first := testing.AllocsPerRun(10, admit)
	for readers < 1000 {
		admit()
	}
	must.Less(t, 1.5*first, testing.AllocsPerRun(10, admit))
}

// A handover's memory is guarded by count: it stays under a ceiling, and other volumes add little to it.
func TestHandoverAllocatesLittleAtAnySize(t *testing.T) {
	f := newFixture(t)
	f.do(register("default", "db"))
	moves := 0
	move := func() {
		moves++
		f.handOver("db", []structs.NodeID{"a", "b"}[moves%2], structs.AllocID(fmt.Sprint(moves)))
	}
	alone := testing.AllocsPerRun(20, move)
	for i := range 2000 {
		f.do(register("default", fmt.Sprint("idle-", i)))
	}
	must.Less(t, 6700, alone)
	must.Less(t, 1.25*alone, testing.AllocsPerRun(20, move))
}

func TestIdleVolumeWithAFullHistoryTakesUnder3KB(t *testing.T) {
	const count, moves = 1000, 7
	f := newFixture(t)
	f.do(register("default", "used"))
	for range moves {
		node := structs.NodeID(uuid.NewString())
		f.join(node)
		f.handOver("used", node, structs.AllocID(uuid.NewString()))
	}
	f.handOver("used", "a", "")
	history := f.snap().History(inDefault("used"))
	must.Len(t, 50, history.Events.All())

	before := liveHeap()
	for i := range count {
		id := fmt.Sprintf("database-%d", i)
		f.do(register("default", id))
		_, err := f.store.Apply(f.index, history.UnusedSince, script(func(tx *txn) error {
			tx.changeHistory(inDefault(id), func(h *structs.History) { h.Events = append(h.Events[:0:0], history.Events...) })
			return nil
		}))
		must.NoError(t, err)
	}
	each := (liveHeap() - before) / count
	t.Logf("%.0f bytes, of which the events take %d", each, len(history.Events))
	must.Less(t, 3000, each)
	runtime.KeepAlive(f)
}
