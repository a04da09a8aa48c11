package volumewatcher

import (
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func TestNothingWantedMakesNoCall(t *testing.T) {
	w := withVolume(t)
	entries := len(w.log)
	w.pass(time.Hour)
	w.wantCalls()
	must.Eq(t, entries, len(w.log))
	must.SliceEmpty(t, w.workers(), must.Sprint("an idle volume has no worker"))
	w.wantSummary("Free")
}

func TestOneAttachThenDetachAfterUnmount(t *testing.T) {
	w := withVolume(t)
	w.run(writer("a"))
	w.wantCalls("attach db a")
	must.SliceEmpty(t, w.workers())
	w.stopJob("app")
	w.wantCalls("detach db a")

	var kinds []structs.EventKind
	for _, event := range w.explain().History.Events.All() {
		kinds = append(kinds, event.Kind)
	}
	must.Eq(t, []structs.EventKind{
		"created", "taken", "attaching", "attached", "mounted", "release-wanted", "unmounted", "detaching", "detached", "freed",
	}, kinds)
	must.False(t, w.explain().History.UnusedSince.IsZero())
}

// The cost of a move is guarded by what can be counted, not by time.
func TestHandoverTakesSixEntriesAndTwoCalls(t *testing.T) {
	w := withWriter(t)
	from := len(w.log)
	w.run(writer("b"))
	w.wantRunning("app", "b")
	w.wantCalls("detach db a", "attach db b")

	var steps []string
	for _, entry := range w.log[from:] {
		_, cmd, err := state.Decode(entry)
		must.NoError(t, err)
		switch cmd := cmd.(type) {
		case *state.Report:
			if len(cmd.Claims) > 0 && cmd.Claims[0].Step == structs.StepNodeUnpublish {
				steps = append(steps, "node-unpublish")
			}
		case *state.BeginCall:
			steps = append(steps, "intent")
		case *state.EndCall:
			steps = append(steps, "outcome")
		case *state.FreeClaim:
			steps = append(steps, "free")
		}
	}
	must.Eq(t, []string{"node-unpublish", "intent", "outcome", "free", "intent", "outcome"}, steps)
	must.LessEq(t, 11, len(w.log)-from, must.Sprint("the rest are the job, its plans and the tasks' status"))
}

func TestReplacementOnTheSameNodeMakesNoCall(t *testing.T) {
	w := withWriter(t)
	job := writer("a")
	job.Groups[0].Tasks[0].Env = map[string]string{"VERSION": "2"}
	w.run(job)
	must.Len(t, 2, w.eventsOf(structs.EventMounted))
	w.wantRunning("app", "a")
	w.wantCalls()
}

func TestMultiNodeVolumeDetachesFromEachNodeAlone(t *testing.T) {
	w := withVolume(t)
	for _, node := range []string{"a", "b"} {
		w.run(service("on-"+node, node, uses("db", structs.MultiNodeMultiWriter)))
	}
	w.run(service("also-on-a", "a", uses("db", structs.MultiNodeMultiWriter)))
	w.wantCalls("attach db a", "attach db b")
	w.stopJob("on-a")
	w.wantCalls()
	w.stopJob("also-on-a")
	w.wantCalls("detach db a")
	w.wantRunning("on-b", "b")
	w.stopJob("on-b")
	w.wantCalls("detach db b")
}

func TestAnotherAccessModeGetsAFreshAttach(t *testing.T) {
	w := withWriter(t)
	w.run(service("app", "a", uses("db", structs.MultiNodeReader)))
	w.wantCalls("detach db a", "attach db a")
	must.True(t, w.explain().Attachments[0].Access.ReadOnly)
}

func TestPluginThatDoesNotAttachIsNeverCalled(t *testing.T) {
	w := withWriter(t, func(w *world) { w.provider.controller.Attach = false })
	w.run(writer("b"))
	w.wantRunning("app", "b")
	w.wantCalls()
}

func TestUncertainAttachIsDetachedBeforeTheVolumeMoves(t *testing.T) {
	for name, err := range map[string]error{"timed out": errTimeout, "failed": errInternal} {
		t.Run(name, func(t *testing.T) {
			w := withVolume(t)
			w.breakStep(structs.StepControllerPublish, callFault{err: err, anyway: true})
			w.run(writer("a"))
			must.True(t, w.provider.named("db").attached["a"])
			must.Eq(t, structs.Attaching, w.explain().Attachments[0].State)
			w.wantRunning("app")

			w.repairStep(structs.StepControllerPublish)
			w.node("a").cutOff = true // a volume that was never mounted needs no word from its node
			w.run(writer("b"))
			w.wantRepeats("attach db a", "detach db a", "attach db b")
			w.wantRunning("app", "b")
			must.SliceEmpty(t, w.eventsOf(structs.EventForced))
		})
	}
}

func TestAttachThatLandsAfterItsDetachIsDetachedAgain(t *testing.T) {
	w := withVolume(t)
	w.breakStep(structs.StepControllerPublish, callFault{err: errTimeout})
	w.run(writer("a"))
	w.stopJob("app")
	w.wantRepeats("attach db a", "detach db a")

	w.repairStep(structs.StepControllerPublish)
	w.outOfBand, w.provider.named("db").attached["a"] = true, true
	w.run(writer("b"))
	w.wantCalls("attach db b", "detach db a", "attach db b")
	w.wantRunning("app", "b")
}

func TestNoCallWithoutItsIntent(t *testing.T) {
	w := withVolume(t)
	w.refuse = func(state.Command) bool { return true }
	w.run(writer("a"))
	w.pass(time.Minute)
	w.wantCalls()

	w.refuse = nil
	w.pass(15 * time.Second)
	w.wantCalls("attach db a")
}

func TestNoDetachWithoutItsCheckpoint(t *testing.T) {
	w := withVolume(t)
	w.breakStep(structs.StepControllerPublish, callFault{err: errTimeout, anyway: true})
	w.run(writer("a"))
	w.node("a").cutOff = true
	w.refuse = func(cmd state.Command) bool { _, ok := cmd.(*state.SkipUnmount); return ok }
	w.stopJob("app")
	w.provider.calls = nil
	w.pass(time.Minute)
	w.wantCalls()
	must.Eq(t, structs.ClaimUnpublishing, w.explain().Claims[0].State)

	w.refuse = nil
	w.pass(15 * time.Second)
	w.wantCalls("detach db a")
}

func TestRetryStormIsBounded(t *testing.T) {
	w := withWriter(t)
	w.breakStep(structs.StepControllerUnpublish, callFault{err: errInternal})
	w.run(writer("b"))
	must.Eq(t, structs.ClaimNodeDetached, w.explain().Claims[0].State)
	w.wantSummary("controller-unpublish", "node a", "internal error")

	w.pass(time.Minute)
	must.Between(t, 10, len(w.provider.calls), 30)
	w.pass(time.Hour)
	w.provider.calls = nil
	entries := len(w.log)
	w.pass(time.Hour)
	must.Between(t, 12, len(w.provider.calls), 15)
	must.Eq(t, 2*len(w.provider.calls), len(w.log)-entries)
	must.Len(t, 1, w.eventsOf(structs.EventFailed))
	w.wantRepeats("detach db a")
	w.wantRunning("app")

	w.stopJob("app")
	w.outOfBand = true
	w.do(&state.DeregisterVolume{Volume: volumeKey("db"), Force: true})
	w.provider.calls = nil
	w.pass(time.Hour)
	w.wantCalls()
	must.SliceEmpty(t, w.workers())
}

func TestShortOutageOfDetachCostsLittleMore(t *testing.T) {
	w := withWriter(t)
	w.breakStep(structs.StepControllerUnpublish, callFault{err: errInternal})
	w.run(writer("b"))
	w.pass(10 * time.Second)
	w.repairStep(structs.StepControllerUnpublish)
	w.pass(2500 * time.Millisecond)
	w.wantRepeats("detach db a", "attach db b")
	w.wantRunning("app", "b")
}

func TestBrokenDetachEndsWithAFreshAttachForANewUserThere(t *testing.T) {
	w := withWriter(t)
	w.breakStep(structs.StepControllerUnpublish, callFault{err: errTimeout, anyway: true})
	w.stopJob("app")
	w.pass(10 * time.Minute)
	w.run(writer("a"))
	w.pass(time.Hour)
	w.wantRepeats("detach db a", "attach db a")
	w.wantRunning("app", "a")
}

func TestPluginTurningHealthyRetriesAtOnce(t *testing.T) {
	w := withWriter(t, func(w *world) { w.node("b").controller = false })
	w.breakStep(structs.StepControllerUnpublish, callFault{err: errInternal})
	w.run(writer("b"))
	w.pass(time.Hour)
	w.provider.calls = nil
	w.passUntil(time.Hour, func() bool { return len(w.provider.calls) > 0 })
	w.pass(time.Second)

	w.repairStep(structs.StepControllerUnpublish)
	w.node("c").killPlugin()
	w.pass(2 * time.Second)
	w.wantSummary("a healthy controller")
	w.node("c").startPlugin()
	w.pass(2 * time.Second)
	w.wantRunning("app", "b")
}

func TestControllerUnreachableTriesAnother(t *testing.T) {
	w := withVolume(t)
	w.node("c").cutOff = true
	w.run(writer("a"))
	must.Eq(t, structs.NodeReady, w.store.Snapshot().Node("c").Status)
	w.wantRunning("app", "a")
}

func TestOpenIntentWaitsForASilentController(t *testing.T) {
	for name, c := range map[string]struct {
		silence func(*node)
		wait    time.Duration
	}{
		"cut off":      {func(n *node) { n.cutOff = true }, callTimeout - 2*time.Second},
		"plugin exits": {(*node).killPlugin, 0},
	} {
		t.Run(name, func(t *testing.T) {
			w := withVolume(t)
			w.breakStep(structs.StepControllerPublish, callFault{takes: 8 * time.Second})
			w.run(writer("a"))
			w.repairStep(structs.StepControllerPublish)
			c.silence(w.node("c"))
			w.newLeader()
			w.pass(c.wait)
			w.wantCalls("attach db a")
			w.pass(2 * time.Second)
			w.wantCalls("attach db a")
			w.wantRunning("app", "a")
		})
	}
}

func TestLeaderChangeAfterEachEntryOfAHandover(t *testing.T) {
	for entries := range 10 {
		w := withWriter(t)
		from := len(w.log)
		must.NoError(t, w.commit(w.runOrder(writer("b"))))
		w.passUntil(moment, func() bool { return len(w.log) > from+entries })
		w.newLeader()
		w.pass(2 * time.Second)
		w.wantRepeats("detach db a", "attach db b")
		w.wantRunning("app", "b")
		w.checkReplay()
	}
}

func TestOldLeadersLateCallAndResultAreRefused(t *testing.T) {
	w := withVolume(t)
	w.breakStep(structs.StepControllerPublish, callFault{err: errTimeout})
	w.run(writer("a"))
	snap := w.store.Snapshot()
	old := snap.Intent(volumeKey("db"))
	late := request(snap, &state.BeginCall{Call: state.Call{Volume: old.Volume, Step: old.Step, Node: old.Node}}, old.Index, snap.Instance(plugin, structs.PluginController, "c"))

	w.repairStep(structs.StepControllerPublish)
	w.run(writer("b"))
	w.provider.calls = nil
	var answer error
	w.node("c").serve(late, func(_ *structs.ControllerResult, err error) { answer = err })
	w.pass(moment)
	must.Eq(t, errs.Stale, errs.ClassOf(answer))
	must.Eq(t, errs.Stale, errs.ClassOf(w.commit(&state.EndCall{Volume: old.Volume, Intent: old.Index})))
	w.wantCalls()
}

func TestOrphanedClaimIsReleasedFromItsOwnRow(t *testing.T) {
	w := withWriter(t)
	w.breakStep(structs.StepControllerUnpublish, callFault{err: errInternal})
	w.do(w.stopOrder("app", true))
	w.do(w.collectOrder())
	must.SliceEmpty(t, slices.Collect(w.store.Snapshot().Allocs(state.Page{})))

	w.repairStep(structs.StepControllerUnpublish)
	w.run(service("next", "b", uses("db", structs.SingleNodeWriter)))
	w.pass(time.Second)
	w.wantRunning("next", "b")
}

func TestBackendDriftRestoresAWantedAttachmentAndLeavesAnUnknownOne(t *testing.T) {
	w := withVolume(t, func(w *world) {
		w.provider.controller.ListVolumes, w.provider.controller.ListPublishedNodes = true, true
	})
	w.run(service("app", "a", uses("db", structs.MultiNodeMultiWriter)))
	w.wantCalls("attach db a")

	w.outOfBand, w.provider.named("db").attached = true, map[string]bool{unknownMachine: true}
	w.pass(10 * time.Minute)
	w.wantCalls("attach db a")
	must.Eq(t, []string{unknownMachine}, w.volume().Observed.UnknownNodes)
	must.Len(t, 2, w.eventsOf(structs.EventDrift))
	w.wantRunning("app", "a")

	delete(w.provider.named("db").attached, unknownMachine)
	w.pass(2 * time.Minute)
	must.SliceEmpty(t, w.volume().Observed.UnknownNodes)
}
