package volumewatcher

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// movedSinceBackup returns a backup with the writer on a, which has since moved to b.
func movedSinceBackup(t *testing.T, options ...func(*world)) (*world, []byte) {
	w := withWriter(t, options...)
	backup := w.persist(w.store)
	w.run(writer("b"))
	w.pass(2 * time.Second)
	w.wantRunning("app", "b")
	w.provider.calls = nil
	return w, backup
}

func detachIsNoFence(w *world) { w.provider.detachIsNoFence, w.provider.shares = true, true }
func toNewServers(w *world)    { w.toNewServers = true }

// restore also gives the nodes time to report.
func (w *world) restore(backup []byte) {
	w.restoreBackup(backup)
	w.pass(3 * time.Second)
}

// join adds a node that no backup so far knows.
func (w *world) join(name string) *node {
	n := w.addNode(name)
	n.powerOn()
	w.pass(moment)
	return n
}

func TestRestoredBackupWaitsForTheNodeThatHasTheVolumeNow(t *testing.T) {
	w, backup := movedSinceBackup(t)
	w.node("b").cutOff = true
	w.restoreBackup(backup)
	w.pass(maxWait / 2)
	w.wantCalls()
	w.wantSummary("node b", "report its mounts")
	w.node("b").cutOff = false
	w.pass(3 * time.Second)
	w.wantCalls("detach db b", "attach db a")
	w.wantRunning("app", "a")
}

func TestSilentNodeIsDetachedBeforeTheVolumeIsUsedAfterARestore(t *testing.T) {
	w, backup := movedSinceBackup(t, func(w *world) { w.provider.shares = true })
	w.node("b").cutOff = true
	w.restoreBackup(backup)
	w.pass(maxWait + 2*downAfter)
	w.wantCalls("detach db b", "attach db a")
}

func TestSilentNodeHoldsTheVolumeAfterARestoreIfNothingWouldFenceIt(t *testing.T) {
	w, backup := movedSinceBackup(t, detachIsNoFence)
	w.node("b").cutOff = true
	w.restoreBackup(backup)
	w.pass(time.Hour)
	w.wantCalls()
	w.wantRemedies("node out-of-service b")
	w.node("b").powerOff()
	w.do(&state.SetOutOfService{Node: "b"})
	w.wantCalls("detach db b", "attach db a")
	w.wantRunning("app", "a")
}

func TestFencesInABackupAreNotTakenOnTrust(t *testing.T) {
	w := withWriter(t, toNewServers)
	w.breakStep(structs.StepControllerUnpublish, callFault{err: errInternal})
	w.lose("a")
	w.do(&state.SetOutOfService{Node: "a"})
	w.pass(2 * maxWait)
	backup := w.persist(w.store)
	w.repairStep(structs.StepControllerUnpublish)
	w.node("a").powerOn()
	w.do(&state.SetOutOfService{Node: "a", Undo: true})
	w.pass(time.Minute)
	w.wantRunning("app", "a")

	w.provider.calls, w.node("a").cutOff = nil, true
	w.restoreBackup(backup)
	w.pass(maxWait / 2)
	w.wantCalls()
	w.wantSummary("controller-unpublish", "report its mounts")
}

func TestOperatorsWordSinceTheBackupStillCounts(t *testing.T) {
	for _, word := range []state.Command{&state.SetOutOfService{Node: "b"}, &state.PurgeNode{Node: "b"}} {
		w := withWriter(t, detachIsNoFence)
		backup := w.persist(w.store)
		w.lose("b")
		w.do(word)
		w.restore(backup)
		w.wantSummary("In use")
	}
}

func TestNodeThatJoinedAfterTheBackupIsWaitedFor(t *testing.T) {
	w := withWriter(t, detachIsNoFence)
	backup := w.persist(w.store)
	late := w.join("d")
	w.run(writer("d"))
	w.pass(2 * time.Second)
	late.cutOff = true
	w.restoreBackup(backup)
	w.pass(time.Hour)
	w.wantSummary("node d", "report its mounts")
}

func TestVolumeIsFoundOnANodeThatHasForgottenIt(t *testing.T) {
	w, backup := movedSinceBackup(t)
	b := w.node("b")
	b.powerOff()
	b.loseFile(false)
	w.restoreBackup(backup)
	b.powerOn()
	w.pass(5 * time.Second)
	w.wantCalls("attach db a", "detach db b", "detach db c", "attach db a")
	w.wantRunning("app", "a")
}

func TestVolumeIsTakenFromAMachineThatNewServersDoNotKnow(t *testing.T) {
	lost := func(t *testing.T, options ...func(*world)) *world {
		w := withWriter(t, append(options, toNewServers)...)
		backup := w.persist(w.store)
		late := w.join("d")
		w.run(writer("d"))
		w.pass(2 * time.Second)
		late.powerOff()
		w.restoreBackup(backup)
		w.pass(maxWait / 2)
		w.wantRunning("app")
		w.pass(time.Hour)
		return w
	}
	lost(t).wantRunning("app", "a")
	for _, option := range []func(*world){func(w *world) { w.provider.detachIsNoFence = true }, func(w *world) { w.provider.refusesEveryNode = true }} {
		w := lost(t, option)
		w.wantRunning("app")
		w.wantRemedies("volume detach db NODE")
		w.do(&state.SearchVolume{Volume: volumeKey("db"), ExternalNodeID: "d"})
		w.pass(structs.MaxBackoff)
		w.wantRunning("app", "a")
	}
}

func TestIdleVolumeIsNotLeftAttachedAfterARestore(t *testing.T) {
	used := func(t *testing.T, forgets bool, options ...func(*world)) *world {
		w := withVolume(t, options...)
		backup := w.persist(w.store)
		w.run(writer("b"))
		b := w.node("b")
		if b.powerOff(); forgets {
			b.loseFile(false)
		}
		w.restoreBackup(backup)
		b.powerOn()
		w.pass(2 * time.Minute)
		return w
	}
	must.MapEmpty(t, used(t, false).provider.named("db").attached)
	lists := func(w *world) {
		w.provider.controller.ListVolumes, w.provider.controller.ListPublishedNodes = true, true
	}
	must.MapEmpty(t, used(t, true, lists).provider.named("db").attached)

	w := used(t, true)
	w.provider.calls = nil
	w.do(&state.DeleteVolume{Volume: volumeKey("db")})
	w.wantCalls("detach db a", "detach db b", "detach db c", "delete db")
}

func TestRestoreDeletesNothingUnasked(t *testing.T) {
	db, remove := volumeKey("db"), &state.DeleteSnapshot{Namespace: structs.DefaultNamespace, Plugin: plugin, ID: "nightly"}
	held := func(t *testing.T) *world {
		w := withWriter(t)
		w.do(nightly(""))
		w.breakStep(structs.StepDeleteSnapshot, callFault{err: errTimeout})
		w.do(remove)
		w.do(&state.DeleteVolume{Volume: db, Deferred: true})
		backup := w.persist(w.store)
		w.do(&state.KeepVolume{Volume: db})
		w.stopJob("app")
		w.restore(backup)
		w.repairStep(structs.StepDeleteSnapshot)
		w.pass(time.Hour)
		w.wantSummary("an operator")
		w.wantRemedies("volume confirm db", "-undo db", "snapshot delete")
		must.MapLen(t, 1, w.provider.snapshots)
		must.MapLen(t, 1, w.provider.disks)
		return w
	}
	w := held(t)
	w.do(&state.ConfirmVolume{Volume: db})
	must.MapEmpty(t, w.provider.snapshots)
	must.MapEmpty(t, w.provider.disks)

	w = held(t)
	w.do(&state.KeepVolume{Volume: db})
	w.do(remove)
	w.pass(2 * time.Second)
	w.wantRunning("app", "a")
	must.MapEmpty(t, w.provider.snapshots)
}

func TestRestoreMakesNothingUnasked(t *testing.T) {
	w := newWorld(t, 1)
	must.NoError(t, w.commit(createOrder("db")))
	backup := w.persist(w.store)
	w.pass(moment)
	w.do(&state.DeleteVolume{Volume: volumeKey("db")})
	w.restore(backup)
	w.wantCalls("create db", "delete db")
	w.do(&state.ConfirmVolume{Volume: volumeKey("db")})
	w.wantCalls("create db")
}

// provisioner is a job whose volume "db" comes from class "fast".
func provisioner(node string) *workload.Job {
	job := writer(node)
	job.Groups[0].Volumes[0].Provision = &workload.Provision{Class: "fast", Size: gigabyte}
	return job
}

func withClass(t *testing.T, options ...func(*world)) *world {
	w := newWorld(t, 1, options...)
	w.do(classOrder("fast", "100"))
	return w
}

func (w *world) provision(node string) (disk string) {
	w.run(provisioner(node))
	w.pass(3 * time.Second)
	if v := w.store.Snapshot().Source(volumeKey("db")); v != nil && len(w.runningOn("app")) > 0 {
		return v.ExternalID
	}
	return ""
}

// forgetUses is for a test of what holds with no node's word.
func (w *world) forgetUses() {
	for _, n := range w.nodes {
		n.loseFile(false)
	}
}

func TestJobFindsItsDiskAgainAfterARestore(t *testing.T) {
	for name, zoned := range map[string]bool{"anywhere": false, "in another zone": true} {
		t.Run(name, func(t *testing.T) {
			w := withClass(t, func(w *world) { w.provider.controller.Topology = zoned })
			w.do(&state.SetEligibility{Node: "a"})
			w.do(&state.SetEligibility{Node: "c"})
			backup := w.persist(w.store)
			w.do(&state.SetEligibility{Node: "c", Eligible: true})
			own := w.provision("c")
			w.stopJob("app")
			w.forgetUses()
			w.restore(backup)
			if zoned {
				must.Eq(t, "", w.provision(""))
				w.wantRemedies("may hold the job's data")
				w.do(&state.SetEligibility{Node: "c", Eligible: true})
			}
			must.Eq(t, own, w.provision(""))
			must.MapLen(t, 1, w.provider.disks)
		})
	}
}

func TestDiskThatIsFoundAgainWaitsForItsLastWriter(t *testing.T) {
	w := withClass(t, detachIsNoFence)
	backup := w.persist(w.store)
	own := w.provision("b")
	w.node("b").unmountFails = true
	w.restore(backup)
	must.Eq(t, "", w.provision("a"))
	w.node("b").unmountFails = false
	must.Eq(t, own, w.provision("a"))
}

func TestJobDoesNotStartOnAnotherDiskThanANodeRemembers(t *testing.T) {
	w := withClass(t)
	backup := w.persist(w.store)
	w.do(createOrder("db"))
	own := w.provision("a")
	w.stopJob("app")
	w.restore(backup)
	must.Eq(t, "", w.provision("a"))
	w.wantSummary("an operator", own)
	w.do(&state.ConfirmVolume{Volume: volumeKey("db")})
	must.NotEq(t, "", w.provision("a"))
}

func TestPooledVolumeThatAJobMayHaveTakenIsNotOffered(t *testing.T) {
	taken := func(t *testing.T, forgets bool) (*world, string) {
		w := withClass(t)
		pooled := createOrder("p1")
		pooled.Order.Spec.Class, pooled.Order.Spec.Pool = "fast", true
		w.do(pooled)
		backup := w.persist(w.store)
		own := w.provision("a")
		if w.stopJob("app"); forgets {
			w.forgetUses()
		}
		w.restore(backup)
		return w, own
	}
	w, own := taken(t, false)
	must.Eq(t, "db", w.store.Snapshot().Volume(volumeKey("p1")).BoundAs)
	must.Eq(t, own, w.provision("a"))

	w, own = taken(t, true)
	must.Eq(t, "", w.provision("a"))
	w.do(&state.ConfirmVolume{Volume: volumeKey("p1")})
	must.Eq(t, own, w.provision("a"))
}

func TestDeletedDisksNameIsGivenUpOnlyIfItIsKnownToBeOne(t *testing.T) {
	w := withClass(t, func(w *world) { w.provider.keepsNames = true })
	backup := w.persist(w.store)
	var own string
	for range 3 {
		if own != "" {
			w.do(&state.DeleteVolume{Volume: volumeKey("db")})
		}
		own = w.provision("a")
		must.NotEq(t, "", own)
		w.stopJob("app")
	}
	w.restore(backup)
	for range 2 {
		must.Eq(t, "", w.provision("a"))
		w.do(&state.ConfirmVolume{Volume: volumeKey("db")})
	}
	must.Eq(t, own, w.provision("a"))
}

func TestDetachThatNamesNoNodeIsSentOnlyIfItFences(t *testing.T) {
	w := withVolume(t, toNewServers, func(w *world) { w.provider.detachIsNoFence = true })
	// With no exclusive writer to hold it, only the refusal keeps the unknown machine's data whole.
	shared := createOrder("shared")
	shared.Order.Spec.Capabilities = []structs.Capability{capability(structs.SingleNodeReader)}
	w.do(shared)
	backup := w.persist(w.store)
	w.provider.named("shared").attached[unknownMachine] = true
	w.restore(backup)
	w.run(service("app", "a", uses("shared", structs.SingleNodeReader)))
	w.pass(time.Hour)
	must.SliceContains(t, w.provider.calls, "detach shared b")
	must.SliceNotContains(t, w.provider.calls, "detach shared ")
}

func TestStateItselfWaitsForASilentNodeAfterARestore(t *testing.T) {
	w := withWriter(t)
	w.node("b").cutOff = true
	w.restore(w.persist(w.store))
	w.awaitDown("b")
	claim := w.explain().Claims[0]
	for _, cmd := range []state.Command{
		&state.SearchVolume{Volume: claim.Volume, Nodes: []structs.NodeID{"b"}, Rules: w.conditions().Rules(w.store.Snapshot(), plugin)},
		&state.BeginCall{Call: state.Call{Volume: claim.Volume, Step: structs.StepControllerPublish, Node: "a", Alloc: claim.Alloc}},
	} {
		must.ErrorContains(t, w.commit(cmd), "has not reported")
	}
	// Nor can a copy of it say what it has mounted.
	clone := w.clone(w.node("b"))
	w.pass(2 * time.Second)
	must.True(t, clone.refused)
}

func TestWriterThatMovedSinceTheBackupIsReplacedAtOnce(t *testing.T) {
	w := withVolume(t)
	job := writer("a")
	job.Groups[0].Reschedule = workload.ReschedulePolicy{}
	w.run(job)
	backup := w.persist(w.store)
	w.run(writer("b"))
	w.restore(backup)
	w.wantRunning("app", "a")
}

func TestBackupOfAClaimThatWasNotYetAttached(t *testing.T) {
	t.Run("behind a detach from its own node", func(t *testing.T) {
		w := withVolume(t)
		w.breakStep(structs.StepControllerUnpublish, callFault{err: errTimeout})
		w.do(&state.SearchVolume{Volume: volumeKey("db"), Nodes: []structs.NodeID{"a"}})
		w.run(writer("a"))
		w.wantSummary("controller-unpublish")
		backup := w.persist(w.store)
		clear(w.provider.faults)
		w.restore(backup)
		w.pass(5 * time.Second)
		w.wantRunning("app", "a")
	})
	t.Run("whose node is lost", func(t *testing.T) {
		w := withVolume(t, toNewServers)
		w.refuse = func(state.Command) bool { return true }
		w.run(writer("a"))
		w.lose("a")
		backup := w.persist(w.store)
		w.refuse = nil
		w.restore(backup)
		w.pass(maxWait + 2*downAfter)
		w.wantCalls("detach db a")
		must.SliceEmpty(t, w.explain().Claims)
	})
}

func TestNameThatWasFreeInTheBackupIsNotGivenUp(t *testing.T) {
	w := withClass(t, func(w *world) { w.provider.controller.Topology = true })
	w.provision("b")
	w.stopJob("app")
	w.do(&state.DeleteVolume{Volume: volumeKey("db")})
	backup := w.persist(w.store)
	w.provision("c")
	w.stopJob("app")
	w.forgetUses()
	w.restore(backup)
	must.Eq(t, "", w.provision("b"))
	must.MapLen(t, 1, w.provider.disks)
}
