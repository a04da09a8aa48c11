package volumewatcher

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// withJobOnDisk has the job on node a's disk, free to go anywhere.
func withJobOnDisk(t *testing.T, change func(*workload.Group)) *world {
	w := newWorld(t, 1, withOwnDisks(8*gigabyte), withMoves)
	w.do(classOrder("fast", "200"))
	job := provisioningWriter("")
	change(job.Groups[0])
	w.setEligible(false, "b", "c")
	w.run(job)
	w.pass(3 * time.Second)
	w.setEligible(true, "b", "c")
	return w
}

func asItIs(*workload.Group) {}

func (w *world) setEligible(eligible bool, nodes ...structs.NodeID) {
	for _, node := range nodes {
		w.do(&state.SetEligibility{Node: node, Eligible: eligible})
	}
}

func toNode(node structs.NodeID) func(*scheduler.MoveRequest) {
	return func(r *scheduler.MoveRequest) { r.Node = node }
}

func (w *world) startMove(volume string, change func(*scheduler.MoveRequest)) structs.ReplacementKey {
	w.t.Helper()
	order, err := w.moveOrder(volume, change)
	must.NoError(w.t, err)
	must.NoError(w.t, w.commit(order))
	return order.Key
}

func (w *world) awaitMove(key structs.ReplacementKey, phase structs.ReplacementPhase) *structs.Replacement {
	w.t.Helper()
	move := func() *structs.Replacement { return w.store.Snapshot().Replacement(key) }
	if w.passUntil(5*time.Minute, func() bool { return move().Phase == phase || move().Ended() }); move().Phase != phase {
		w.fail("the move is %s (%s), not %s", move().Phase, move().Error, phase)
	}
	return move()
}

func TestEachAccidentAtEachStepOfAMove(t *testing.T) {
	endCopier := func(node string) func(*world) {
		return func(w *world) {
			for _, a := range w.node(node).allocs {
				if a.copies {
					a.n.end(a, workload.AllocFailed, 0)
				}
			}
		}
	}
	reboot := func(node string) func(*world) {
		return func(w *world) { w.lose(node); w.pass(time.Second); w.node(node).powerOn() }
	}
	for name, accident := range map[string]func(*world){
		"the source dies": reboot("a"), "the target dies": reboot("b"), "the sender dies": endCopier("a"), "the receiver dies": endCopier("b"),
		"the leader dies":            (*world).newLeader,
		"the source's agent crashes": func(w *world) { w.node("a").crashAgent(time.Second) },
		"the source is cut off":      func(w *world) { w.cutOff(w.node("a"), 20*time.Second) },
		"the target is cut off":      func(w *world) { w.cutOff(w.node("b"), 20*time.Second) },
		"the job is stopped for a while": func(w *world) {
			w.stopJob("app")
			w.pass(20 * time.Second)
			w.run(provisioningWriter(""))
		},
	} {
		for _, phase := range []structs.ReplacementPhase{structs.ReplaceCreating, structs.ReplaceFilling, structs.ReplaceStopping, structs.ReplaceFinishing, structs.ReplaceSwapping} {
			t.Run(name+" while it is "+string(phase), func(t *testing.T) {
				w := withJobOnDisk(t, asItIs)
				w.roundTakes = 600 * time.Millisecond
				key := w.startMove("db", toNode("b"))
				if w.awaitMove(key, phase); phase == structs.ReplaceFilling {
					w.pass(500 * time.Millisecond)
				}
				accident(w)
				w.pass(25 * time.Second)
				w.checkSettled()
				home := "a"
				if w.store.Snapshot().Replacement(key).Phase == structs.ReplaceDone {
					home = "b"
				}
				w.wantRunning("app", home)
				must.MapLen(t, 1, w.provider.disks)
			})
		}
	}
}

func TestAMoveStopsNobodyWhoCouldNotStartAgain(t *testing.T) {
	w := withJobOnDisk(t, func(g *workload.Group) {
		g.Constraints, g.Tasks[0].Resources.MemoryMB = []workload.Constraint{{Attribute: "${node.unique.name}", Operator: "!=", Value: "c"}}, 1<<19+1
	})
	_, err := w.moveOrder("db", toNode("c"))
	must.ErrorContains(t, err, "app.group[0] could not run there")

	w.roundTakes = 3 * time.Second
	key := w.startMove("db", toNode("b"))
	rival := service("rival", "b")
	rival.Groups[0].Tasks[0].Resources.MemoryMB = 1 << 19
	w.run(rival)
	move := w.awaitMove(key, structs.ReplaceFailed)
	must.StrContains(t, move.Error, "exhausted memory")
	must.True(t, move.Move.StoppedAt.IsZero())
}

func TestADrainsDeadlineComesBetweenTwoSenders(t *testing.T) {
	w := withJobOnDisk(t, asItIs)
	w.roundTakes = 5 * time.Second
	w.do(&state.SetDrain{Node: "a", Drain: &structs.Drain{}})
	move := w.store.Snapshot().ReplacementOf(w.volume())
	w.awaitMove(move.Key, structs.ReplaceFilling)
	w.pass(2 * time.Second)
	first := w.store.Snapshot().Copier(move.SenderKey()).Alloc
	for _, a := range w.node("a").allocs {
		if a.copies {
			a.n.end(a, workload.AllocFailed, 0)
		}
	}
	must.True(t, w.passUntil(time.Minute, func() bool {
		sender := w.store.Snapshot().Copier(move.SenderKey())
		return sender != nil && sender.Alloc != first && sender.Phase == structs.CopierRunning
	}))
	// These three come before the leader has given the new sender a round.
	must.NoError(t, w.commit(&state.SetDrain{Node: "a", Drain: &structs.Drain{Deadline: -1}}))
	plan, _ := scheduler.Plan(w.store.Snapshot(), jobKey("app"), w.now, [32]byte{1})
	must.NoError(t, w.commit(plan))
	must.NoError(t, w.commit(advance(w.store.Snapshot(), w.store.Snapshot().Replacement(move.Key), structs.ReplaceStopping, w.now)))
	w.awaitMove(move.Key, structs.ReplaceDone)
}

func TestAMoveThatIsOutrunWaitsForAChoiceAndNotForEver(t *testing.T) {
	w := withJobOnDisk(t, asItIs)
	w.roundTakes = 2 * structs.DefaultMaxDowntime
	key := w.startMove("db", toNode("b"))
	w.pass(10 * time.Minute)
	w.wantSummary("the writer outruns the copy")
	w.wantRemedies("volume move -max-downtime 4m", "volume move -cancel db")
	snap := w.store.Snapshot()
	must.Len(t, 2, snap.Copier(snap.Replacement(key).CopierKey()).Rounds)
	must.Eq(t, structs.ReplaceFailed, snap.NextStep(snap.Replacement(key), w.now.Add(24*time.Hour)).To)

	must.Eq(t, errs.Invalid, errs.ClassOf(w.commit(&state.LimitMove{Key: key})))
	w.roundTakes = 0
	w.do(&state.LimitMove{Key: key, Limits: structs.MoveLimits{MaxDowntime: time.Second}})
	w.awaitMove(key, structs.ReplaceDone)
}

func TestAMovedVolumeWhoseDiskIsGoneStartsEmptyOnlyOnceConfirmed(t *testing.T) {
	w := withJobOnDisk(t, asItIs)
	w.awaitMove(w.startMove("db", toNode("b")), structs.ReplaceDone)
	w.pass(3 * time.Second)
	w.lose("b")
	must.StrNotContains(t, fmt.Sprint(w.explain().Steps), "next time")
	w.do(&state.SetOutOfService{Node: "b"})
	w.pass(time.Minute)
	w.wantRemedies("once you have run `pannier volume confirm db`")

	w.do(&state.PurgeNode{Node: "b"})
	w.setEligible(false, "c")
	w.provider.disks[w.volume().ExternalID].givenUp = true
	w.do(&state.DeregisterVolume{Volume: volumeKey("db"), Force: true})
	w.pass(time.Minute)
	w.wantRunning("app")
	w.do(&state.ConfirmVolume{Volume: volumeKey("db")})
	w.pass(time.Minute)
	w.wantRunning("app", "a")
}

func TestALastRoundThatOverrunsGivesTheOldDisksBack(t *testing.T) {
	w := withJobOnDisk(t, asItIs)
	w.setEligible(false, "c")
	w.do(&state.SetDrain{Node: "a", Drain: &structs.Drain{Deadline: time.Hour}})
	w.passUntil(time.Minute, func() bool { return w.store.Snapshot().Volume(volumeKey("db")).Swapped().Count > 0 })
	w.pass(moment)
	w.wantRunning("app", "b")

	w.setEligible(true, "c")
	must.NoError(t, w.commit(&state.SetDrain{Node: "b", Drain: &structs.Drain{Deadline: time.Hour}}))
	w.passUntil(time.Minute, func() bool { return w.volume().Swapped().Closed })
	key := w.store.Snapshot().ReplacementOf(w.volume()).Key
	w.roundTakes = time.Hour
	must.StrContains(t, w.awaitMove(key, structs.ReplaceFailed).Error, "waited too long for the last round")
	// Its node is being drained, and takes it back all the same.
	w.roundTakes = 0
	w.pass(3 * time.Second)
	w.wantRunning("app", "b")
	w.pass(20 * time.Second)
	w.wantRunning("app", "c")
}

func TestADrainMovesAGroupAtItsPace(t *testing.T) {
	w := withJobOnDisk(t, func(g *workload.Group) {
		g.Count, g.Volumes[0].PerAlloc, g.Migrate = 3, true, workload.RollPolicy{MaxParallel: 1, MinHealthyTime: 2 * time.Second}
	})
	w.wantRunning("app", "a", "a", "a")
	w.roundTakes = 600 * time.Millisecond
	must.NoError(t, w.commit(&state.SetDrain{Node: "a", Drain: &structs.Drain{}}))
	must.True(t, w.passUntil(time.Minute, func() bool {
		running := w.runningOn("app")
		must.GreaterEq(t, 2, len(running))
		must.LessEq(t, 1, len(w.store.Snapshot().OpenReplacements()))
		return len(running) == 3 && !slices.Contains(running, "a")
	}))
	snap := w.store.Snapshot()
	must.True(t, snap.HasVolumes(snap.Node("a")))
	w.do(&state.FinishDrain{Node: "a", NodeIndex: snap.Node("a").ModifyIndex})
}

func TestADrainsMovesEndWithItAndHeedACancel(t *testing.T) {
	w := withJobOnDisk(t, asItIs)
	w.roundTakes = time.Hour
	w.do(&state.SetDrain{Node: "a", Drain: &structs.Drain{}})
	w.do(&state.CancelReplacement{Key: w.store.Snapshot().ReplacementOf(w.volume()).Key})
	w.pass(time.Minute)
	snap := w.store.Snapshot()
	must.StrContains(t, scheduler.DrainWaits(snap, snap.Node("a"), w.now)(w.volume()), "was cancelled")

	w.do(&state.SetDrain{Node: "a", Drain: &structs.Drain{}})
	key := w.store.Snapshot().ReplacementOf(w.volume()).Key
	w.do(&state.SetDrain{Node: "a", MarkEligible: true})
	must.Eq(t, "the drain has ended", w.awaitMove(key, structs.ReplaceCancelled).Error)
	w.wantRunning("app", "a")
}

func TestWhichVolumesMoveTogether(t *testing.T) {
	w := withJobOnDisk(t, func(g *workload.Group) {
		log := *g.Volumes[0]
		log.Name, log.Source = "log", "log"
		g.Volumes = append(g.Volumes, &log)
	})
	w.do(classOrder("slow", "50"))
	moved := func(change func(*scheduler.MoveRequest)) (volumes []string) {
		order, err := w.moveOrder("log", change)
		must.NoError(t, err)
		for _, v := range order.Volumes {
			volumes = append(volumes, v.ID+":"+v.Class+"@"+string(order.Node))
		}
		return volumes
	}
	must.Eq(t, []string{"log:slow@a", "db:slow@a"}, moved(func(r *scheduler.MoveRequest) { r.Volume.Class = "slow" }))
	must.Eq(t, []string{"log:slow@a"}, moved(func(r *scheduler.MoveRequest) { r.Volume.Class, r.Only = "slow", true }))
	must.Eq(t, []string{"log:slow@b", "db:@b"}, moved(func(r *scheduler.MoveRequest) { r.Volume.Class, r.Only, r.Node = "slow", true, "b" }))

	w.do(w.stopOrder("app", true))
	w.do(w.collectOrder())
	must.SliceEmpty(t, slices.Collect(w.store.Snapshot().Allocs(state.Page{})))
	must.Eq(t, []string{"log:@c", "db:@c"}, moved(toNode("c")))
}

func TestOnlyItsReceiverIsNamedToASender(t *testing.T) {
	w := withJobOnDisk(t, asItIs)
	w.roundTakes = time.Hour
	key := w.startMove("db", toNode("b"))
	w.pass(2 * time.Second)
	snap := w.store.Snapshot()
	sender, receiver := snap.Copier(snap.Replacement(key).SenderKey()), snap.Copier(snap.Replacement(key).CopierKey())
	must.Eq(t, state.MoveOrder{Partner: receiver.Alloc, Node: snap.Node("b")}, snap.MoveOrderOf(sender))

	// No node can say that either end is done, or speak for another's.
	for _, c := range []*structs.Copier{sender, receiver} {
		must.Eq(t, errs.Invalid, errs.ClassOf(w.commit(&state.ReportCopier{Node: c.Node, Alloc: c.Alloc, Run: c.Run, Phase: structs.CopierRunning + 1})))
	}
	w.do(&state.CancelReplacement{Key: key})
	must.Eq(t, state.MoveOrder{}, w.store.Snapshot().MoveOrderOf(sender))
}
