package volumewatcher

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/witness"
	"github.com/pannier-io/pannier/structs/workload"
)

// witnessed is withMover once node a has its witnesses, b and c.
func witnessed(t *testing.T, job *workload.Job, options ...func(*world)) *world {
	w := withMover(t, job, append([]func(*world){withWitnesses()}, options...)...)
	w.awaitVoters("a", "b", "c")
	return w
}

func (w *world) row(name string) *structs.Node { return w.store.Snapshot().Node(structs.NodeID(name)) }

func (w *world) awaitVoters(name string, voters ...structs.NodeID) {
	w.t.Helper()
	w.pass(8 * time.Second)
	must.SliceContainsAll(w.t, voters, w.row(name).Witnesses.Voters)
	must.False(w.t, w.row(name).Witnesses.Joint)
}

func (w *world) deafen(name string) { w.node(name).cutOff, w.node(name).stillReaches = true, everyNode }

func (w *world) wantUndisturbed() {
	w.t.Helper()
	w.wantRunning("app", "a")
	must.Len(w.t, 1, w.node("a").allocs)
	must.Eq(w.t, 1, w.node("a").allocs[0].runs)
	w.wantCalls()
}

func TestANodeThatIsFoundDeadIsDetachedAtOnce(t *testing.T) {
	w := witnessed(t, writer(""))
	w.lose("a")
	w.pass(probeTime + 4*time.Second)
	w.wantForced(structs.FenceFoundDead)
}

func TestNoFastDetach(t *testing.T) {
	for name, happens := range map[string]func(*world){
		"the agent alone has died": func(w *world) { w.node("a").killAgent() },
		"one witness reaches it": func(w *world) {
			w.deafen("a")
			w.node("a").killAgent()
			w.blockCalls(w.node("b"), w.node("a"), time.Hour)
		},
		"it calls, but is not called": func(w *world) {
			w.deafen("a")
			w.blockCalls(w.node("b"), w.node("a"), time.Hour)
			w.blockCalls(w.node("c"), w.node("a"), time.Hour)
		},
		"too few witnesses answer": func(w *world) { w.node("a").powerOff(); w.node("b").killAgent() },
	} {
		t.Run(name, func(t *testing.T) {
			w := witnessed(t, writer(""))
			happens(w)
			w.pass(maxWait)
			w.wantCalls()
			w.pass(downAfter + 3*time.Second)
			must.Eq(t, string(structs.FenceTimeout), w.eventsOf(structs.EventForced)[0].Detail)
		})
	}
}

func TestFoundDeadIsNoFenceByItself(t *testing.T) {
	for name, option := range map[string]func(*world){
		"forbidden":     func(w *world) { w.settings.Defaults.ForceDetachOnTimeout = false },
		"hollow detach": func(w *world) { w.provider.detachIsNoFence = true },
	} {
		t.Run(name, func(t *testing.T) {
			w := witnessed(t, writer(""), option)
			w.lose("a")
			w.pass(10 * maxWait)
			must.True(t, w.row("a").FoundDeadSince(startOfTime))
			w.wantCalls()
		})
	}
}

func TestAMassSilenceFindsNobodyDeadUntilItEnds(t *testing.T) {
	w := witnessed(t, writer(""))
	others := []*node{w.addNode("x"), w.addNode("y"), w.addNode("z")}
	w.do(&state.ChooseWitnesses{Node: "a", Wanted: []structs.NodeID{"b", "c"}})
	for _, n := range others {
		w.blockCalls(w.node("a"), n, time.Hour)
		n.powerOn()
	}
	w.pass(2 * time.Second)
	for _, n := range others {
		n.powerOff()
	}
	w.lose("a")
	w.pass(maxWait / 2)
	w.wantCalls()
	others[0].powerOn()
	w.pass(probeTime + 3*time.Second)
	must.Eq(t, string(structs.FenceFoundDead), w.eventsOf(structs.EventForced)[0].Detail)
}

func TestAFirewallLeavesTheLeaderToJudge(t *testing.T) {
	w := withMover(t, leased(writer("")), withWitnesses(), func(w *world) {
		for _, name := range []string{"b", "c"} {
			w.blockCalls(w.node(name), w.node("a"), time.Hour)
		}
	})
	w.pass(time.Minute)
	must.Eq(t, []structs.NodeID{"b", "c"}, w.row("a").Witnesses.Unreached)
	w.deafen("a")
	w.pass(10 * time.Second)
	w.wantForced(structs.FenceLease)
}

func TestNothingStopsWithoutServers(t *testing.T) {
	w := witnessed(t, leased(writer("")))
	w.depose(10 * time.Minute)
	for _, name := range []string{"a", "b", "c"} {
		w.pass(time.Minute)
		w.node(name).crashAgent(time.Second)
	}
	w.pass(10 * time.Minute)
	w.wantUndisturbed()
}

func TestARebootedWitnessGrantsNothingUntilItIsEnrolled(t *testing.T) {
	w := witnessed(t, leased(writer("")))
	w.depose(time.Minute)
	w.node("b").powerOff()
	w.node("b").powerOn()
	w.pass(2 * lease)
	w.wantRunning("app")
}

func TestADeafNodeKeepsItsTasksUntilMaxWait(t *testing.T) {
	for ground, job := range map[structs.FenceKind]*workload.Job{structs.FenceLease: leased(writer("")), structs.FenceTimeout: writer("")} {
		t.Run(string(ground), func(t *testing.T) {
			w := witnessed(t, job)
			w.deafen("a")
			w.pass(maxWait)
			w.wantSummary("keeps its tasks while its witnesses")
			w.wantRemedies("node out-of-service a")
			w.node("a").cutOff = false
			w.pass(maxWait)
			w.wantUndisturbed()

			w.deafen("a")
			w.pass(maxWait)
			w.wantUndisturbed()
			w.pass(downAfter + 3*lease)
			must.Eq(t, string(ground), w.eventsOf(structs.EventForced)[0].Detail)
		})
	}
}

func TestALeaseEndsOnTimeWithWitnesses(t *testing.T) {
	w := witnessed(t, leased(writer("")), func(w *world) { w.provider.detachIsNoFence = true })
	w.node("a").cutOff = true
	w.pass(lease + killTimeout + 3*time.Second)
	w.wantForced(structs.FenceLease)
}

func TestWitnessesThatAreCutOffWithTheirHolderKeepTheVolumeThere(t *testing.T) {
	w := witnessed(t, leased(writer("")), func(w *world) { w.provider.detachIsNoFence = true })
	for _, n := range w.nodes {
		n.cutOff, n.stillReaches = true, othersCutOff
	}
	w.pass(10 * maxWait)
	w.wantUndisturbed()
	w.wantSummary("too few answer", "out-of-service")
	claim := w.explain().Claims[0]
	must.Eq(t, errs.Stale, errs.ClassOf(w.commit(&state.SkipUnmount{Claim: claim.Key(), Rules: w.conditions().Rules(w.store.Snapshot(), plugin)})))
	for _, answer := range []witness.Testimony{{Witness: "b", Quiet: time.Hour}, {Witness: "stranger", Refusing: true}} {
		record := &state.RecordTestimony{Node: "a", Revocation: w.row("a").Witnesses.Revocation, Answers: []witness.Testimony{answer}}
		must.Eq(t, errs.Stale, errs.ClassOf(w.commit(record)))
	}

	w.node("b").cutOff = false
	w.pass(3 * lease)
	must.Eq(t, string(structs.FenceLease), w.eventsOf(structs.EventForced)[0].Detail)
}

func TestAWitnessThatIsDownIsReplaced(t *testing.T) {
	w := withMover(t, writer("a"), withWitnesses("d", "e"))
	w.awaitVoters("a", "b", "c", "d")
	w.lose("d")
	w.awaitVoters("a", "b", "c", "e")
	w.do(&state.SetDrain{Node: "b", Drain: &structs.Drain{}})
	w.do(&state.FinishDrain{Node: "b", NodeIndex: w.row("b").ModifyIndex})
	w.awaitVoters("a", "b", "c", "e")
	w.node("d").powerOn()
	w.awaitVoters("a", "c", "d", "e")
}

func TestACloneOfAWitnessCannotRefuseForIt(t *testing.T) {
	w := witnessed(t, leased(writer("")), func(w *world) { w.provider.detachIsNoFence = true })
	w.clone(w.node("c"))
	for _, name := range []string{"a", "b", "c"} {
		w.node(name).cutOff, w.node(name).stillReaches = true, othersCutOff
	}
	w.pass(10 * maxWait)
	must.Eq(t, structs.NodeReady, w.row("c").Status)
	w.wantUndisturbed()
	must.SliceEmpty(t, w.eventsOf(structs.EventForced))
}

func TestNoLeaseFencesAfterARestoreUntilItsNodeHasReported(t *testing.T) {
	w := witnessed(t, leased(writer("")), func(w *world) { w.provider.detachIsNoFence = true })
	w.deafen("a")
	w.restoreBackup(w.persist(w.store))
	w.pass(10 * maxWait)
	must.SliceEmpty(t, w.eventsOf(structs.EventForced))
	w.wantSummary("has not reported since a backup was restored")
}

func TestAnAgentThatStopsCleanlyHasFiveMinutes(t *testing.T) {
	w := witnessed(t, leased(writer("")))
	w.node("a").stopAgent(structs.MaxAbsence - time.Second)
	w.pass(time.Minute)
	w.newLeader()
	w.pass(structs.MaxAbsence)
	w.wantUndisturbed()

	// Once it is back, failover is as quick as ever.
	w.node("a").stopAgent(time.Second)
	w.pass(5 * time.Second)
	w.node("a").cutOff = true
	w.pass(lease + killTimeout + 3*time.Second)
	w.wantForced(structs.FenceLease)
}

func TestAFenceWaitsOutAnAbsenceThatNobodyEnded(t *testing.T) {
	w := witnessed(t, leased(writer("")))
	a := w.node("a")
	a.stopAgent(time.Hour)
	a.startAgent()
	must.NoError(t, w.commit(a.registration()))
	a.killAgent()
	w.pass(structs.MaxAbsence)
	must.Eq(t, structs.NodeDown, w.row("a").Status)
	w.wantUndisturbed()
	w.pass(2 * lease)
	w.wantForced(structs.FenceLease)
}

func TestAnOperatorsWordEndsEveryWaitForWitnesses(t *testing.T) {
	for name, happens := range map[string]func(*world){
		"away":   func(w *world) { w.node("a").stopAgent(time.Hour); w.pass(time.Minute) },
		"spared": func(w *world) { w.deafen("a"); w.awaitDown("a") },
	} {
		for ground, word := range map[structs.FenceKind]state.Command{
			structs.FenceOutOfService: &state.SetOutOfService{Node: "a"}, structs.FencePurged: &state.PurgeNode{Node: "a"},
		} {
			t.Run(name+" "+string(ground), func(t *testing.T) {
				w := witnessed(t, leased(writer("")))
				happens(w)
				w.node("a").powerOff()
				w.do(word)
				w.wantForced(ground)
			})
		}
	}
}

func TestAClaimThatIsReleasedLaterNeedsAFreshProbe(t *testing.T) {
	w := witnessed(t, waiting(writer(""), time.Hour, true))
	w.lose("a")
	w.pass(time.Minute)
	must.True(t, w.row("a").FoundDeadSince(startOfTime))
	w.deafen("a")
	w.node("a").powerOn()
	w.pass(time.Hour - time.Minute + maxWait/2)
	w.wantCalls()
	w.node("a").powerOff()
	w.pass(2*probeTime + 3*time.Second)
	w.wantForced(structs.FenceFoundDead)
}

// The writer is on node c, whose controller gets the calls.
func withOpenCall(t *testing.T, step structs.Step, request func(*world)) *world {
	w := withVolume(t, withWitnesses(), func(w *world) { w.settings.Defaults.CallTimeout = 2 * time.Minute })
	w.run(writer("c"))
	w.awaitVoters("c", "a", "b")
	w.breakStep(step, callFault{takes: time.Minute})
	request(w)
	w.pass(moment)
	w.repairStep(step)
	w.provider.calls = nil
	w.node("c").cutOff = true
	return w
}

func TestAHandoverDoesNotWaitForACallOnTheLostNode(t *testing.T) {
	w := withOpenCall(t, structs.StepExpand, func(w *world) { w.do(&state.ExpandVolume{Volume: volumeKey("db"), Size: 2 * gigabyte}) })
	w.run(writer("a"))
	w.pass(downAfter + probeTime + 5*time.Second)
	w.wantCalls("detach db c", "attach db a")
	w.pass(time.Minute)
	w.wantCalls()
	w.pass(time.Minute)
	must.Eq(t, 2*gigabyte, w.volume().Capacity)
}

func TestAVolumeIsNotAttachedWhereALateDetachCouldLand(t *testing.T) {
	w := withOvertakenDetach(t, func(*world) {})
	w.node("c").cutOff = false
	w.pass(2 * time.Second)
	w.run(writer("c"))
	w.pass(time.Minute)
	w.wantRepeats("detach db a")
	w.pass(time.Minute)
	w.wantCalls("attach db c")
}

// withOvertakenDetach has moved the writer to node a, while the detach on its lost node c may still land.
func withOvertakenDetach(t *testing.T, before func(*world)) *world {
	w := withOpenCall(t, structs.StepControllerUnpublish, func(w *world) { before(w); w.run(writer("a")) })
	w.pass(downAfter + probeTime + 5*time.Second)
	w.wantCalls("detach db c", "attach db a")
	return w
}

func TestASwapWaitsWhileALateCallCouldLand(t *testing.T) {
	var order *state.StartRestore
	w := withOvertakenDetach(t, func(w *world) { order = w.keepSnapshot("db", "db") })
	old := w.volume().ExternalID
	w.do(order)
	w.pass(90 * time.Second)
	must.Eq(t, old, w.volume().ExternalID)
	w.awaitPhase(order, structs.ReplaceDone)
	w.pass(2 * moment)
	w.wantRunning("app", "a")
	must.NotEq(t, old, w.volume().ExternalID)
}

func TestAVolumeIsNotForgottenWhileALateCallCouldLand(t *testing.T) {
	w := withOvertakenDetach(t, func(*world) {})
	w.stopJob("app")
	w.pass(5 * time.Second)
	must.NoError(t, w.store.Snapshot().CheckUnused(volumeKey("db")))
	deregister := &state.DeregisterVolume{Volume: volumeKey("db")}
	must.Eq(t, errs.Conflict, errs.ClassOf(w.commit(deregister)))
	w.pass(2 * time.Minute)
	w.outOfBand = true
	w.do(deregister)
}
