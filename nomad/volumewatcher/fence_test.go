package volumewatcher

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// withMover is a writer on node a that is free to move.
func withMover(t *testing.T, job *workload.Job, options ...func(*world)) *world {
	w := withVolume(t, options...)
	for _, eligible := range []bool{false, true} {
		w.do(&state.SetEligibility{Node: "b", Eligible: eligible})
		w.do(&state.SetEligibility{Node: "c"})
		w.run(job)
	}
	w.wantRunning("app", "a")
	w.provider.calls = nil
	return w
}

func (w *world) wantForced(ground structs.FenceKind) {
	w.t.Helper()
	w.wantRunning("app", "b")
	forced := w.eventsOf(structs.EventForced)
	must.Len(w.t, 1, forced)
	must.Eq(w.t, string(ground), forced[0].Detail)
}

func TestUnmountStuckOnAHealthyNodeIsNeverDetached(t *testing.T) {
	w := withMover(t, leased(writer("")))
	w.node("a").unmountFails = true
	w.do(&state.SetDrain{Node: "a", Drain: &structs.Drain{Deadline: -1}})
	w.pass(2 * time.Hour)
	w.wantCalls()
	w.wantSummary("node-unpublish", "device is busy")
	for _, word := range []state.Command{&state.SetOutOfService{Node: "a"}, &state.PurgeNode{Node: "a"}} {
		must.Eq(t, errs.Conflict, errs.ClassOf(w.commit(word)))
	}
	skip := &state.SkipUnmount{Claim: w.explain().Claims[0].Key(), Rules: structs.FenceRules{OnTimeout: true}}
	must.Eq(t, errs.Stale, errs.ClassOf(w.commit(skip)))

	w.node("a").unmountFails = false
	w.pass(structs.MaxBackoff)
	w.wantCalls("detach db a", "attach db b")
}

func TestNodeLostIsDetachedOnlyAfterTheWait(t *testing.T) {
	w := withMover(t, writer(""))
	w.lose("a")
	due := w.now.Add(maxWait)
	w.pass(maxWait / 2)
	w.newLeader()
	w.pass(moment)
	must.Eq(t, structs.Fence{Kind: structs.FenceTimeout, At: due}, w.explain().Steps[0].Fence)
	must.Eq(t, "pannier node out-of-service a", w.explain().Steps[0].Remedies[1].Command)
	w.pass(due.Sub(w.now) - time.Millisecond)
	w.wantCalls()

	w.breakStep(structs.StepControllerUnpublish, callFault{err: errInternal})
	w.pass(moment)
	w.newLeader()
	w.repairStep(structs.StepControllerUnpublish)
	w.pass(2 * time.Second)
	w.wantRepeats("detach db a", "attach db b")
	w.wantForced(structs.FenceTimeout)
}

func TestOperatorsWordEndsTheWaitAtOnce(t *testing.T) {
	for ground, word := range map[structs.FenceKind]state.Command{
		structs.FenceOutOfService: &state.SetOutOfService{Node: "a"},
		structs.FencePurged:       &state.PurgeNode{Node: "a"},
	} {
		t.Run(string(ground), func(t *testing.T) {
			w := withMover(t, writer(""), func(w *world) { w.settings.Defaults.ForceDetachOnTimeout = false })
			w.lose("a")
			w.do(w.collectOrder())
			w.pass(time.Hour)
			w.wantCalls()
			w.wantSummary("force_detach_on_timeout")
			w.do(word)
			w.wantCalls("detach db a", "attach db b")
			w.wantForced(ground)
		})
	}
}

func TestExclusiveWriterIsNotTimedOutIfNothingWouldFenceIt(t *testing.T) {
	w := withMover(t, writer(""), func(w *world) { w.provider.controller.Attach = false })
	w.node("a").cutOff = true
	w.pass(time.Hour)
	w.wantRunning("app", "a")
	w.wantSummary("not known to cut a writer off")
}

func TestLeaseMovesTheVolumeOnlyOnceItsTaskHasStopped(t *testing.T) {
	for name, attaches := range map[string]bool{"plugin detaches": true, "plugin cannot detach": false} {
		t.Run(name, func(t *testing.T) {
			w := withMover(t, leased(writer("")), func(w *world) { w.provider.controller.Attach = attaches })
			w.node("a").cutOff = true
			heard := w.node("a").acked
			w.passUntil(time.Minute, func() bool { return len(w.eventsOf(structs.EventForced)) > 0 })
			must.Between(t, 8*time.Second, w.now.Sub(heard), 8*time.Second+moment)
			w.pass(moment)
			w.wantForced(structs.FenceLease)
		})
	}
}

func TestNewLeaderCountsALeaseFromItsElection(t *testing.T) {
	w := withMover(t, leased(writer("")))
	w.lose("a")
	w.newLeader()
	w.pass(8*time.Second - time.Millisecond)
	w.wantCalls()
	w.pass(moment)
	w.wantForced(structs.FenceLease)
}

func TestLostNodeReturnsInTimeAndUnmountsItself(t *testing.T) {
	w := withMover(t, writer(""))
	w.node("a").cutOff = true
	w.pass(maxWait / 2)
	w.node("a").cutOff = false
	w.pass(2 * time.Second)
	w.wantCalls("detach db a", "attach db b")
	must.SliceEmpty(t, w.eventsOf(structs.EventForced))
}

func TestForcedClaimIsReallyDetachedEvenForAUserOnTheSameNode(t *testing.T) {
	w := withWriter(t)
	w.breakStep(structs.StepControllerUnpublish, callFault{err: errInternal})
	w.lose("a")
	w.pass(maxWait + moment)
	w.node("a").powerOn()
	w.pass(2 * time.Second)
	w.wantRunning("app")
	w.repairStep(structs.StepControllerUnpublish)
	w.pass(2 * time.Second)
	w.wantRepeats("detach db a", "attach db a")
	w.wantRunning("app", "a")
}

func TestLeaseDoesNotDetachFromUnderANeighbourWithoutOne(t *testing.T) {
	w := withVolume(t)
	w.run(leased(service("leased", "a", uses("db", structs.MultiNodeMultiWriter))))
	w.run(service("plain", "a", uses("db", structs.MultiNodeMultiWriter)))
	w.wantCalls("attach db a")
	w.lose("a")
	w.pass(maxWait - time.Second)
	must.Len(t, 1, w.eventsOf(structs.EventForced))
	w.wantCalls()
	w.pass(2 * time.Second)
	w.wantCalls("detach db a")
}

func TestDetachIsNoFenceUntilKnownToBeOne(t *testing.T) {
	for name, c := range map[string]struct {
		detachIsNoFence bool
		word            *bool
		moves           bool
	}{
		"unknown driver":            {detachIsNoFence: true},
		"unknown, but said to be":   {detachIsNoFence: true, word: new(true), moves: true},
		"known driver":              {moves: true},
		"known, but said not to be": {word: new(false)},
	} {
		t.Run(name, func(t *testing.T) {
			w := withMover(t, writer(""), func(w *world) {
				w.provider.detachIsNoFence, w.settings.Defaults.DetachFences = c.detachIsNoFence, c.word
			})
			w.lose("a")
			if w.pass(time.Hour); c.moves {
				w.wantForced(structs.FenceTimeout)
				return
			}
			w.wantCalls()
			w.wantRemedies("node out-of-service a", "stop_on_client_after", "detach_fences = true")
			w.do(&state.SetOutOfService{Node: "a"})
			w.wantForced(structs.FenceOutOfService)
		})
	}
}
