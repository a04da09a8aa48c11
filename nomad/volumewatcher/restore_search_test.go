package volumewatcher

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func TestRestoreTakesNoDiskFromAMachineThatWasReinstalledSince(t *testing.T) {
	w := withWriter(t)
	backup := w.persist(w.store)
	w.lose("a")
	machine := w.node("a")
	machine.wipe()
	machine.powerOn()
	w.do(&state.PurgeNode{Node: "a"})
	w.pass(5 * time.Second)
	w.wantRunning("app", "a1")

	w.provider.calls, machine.cutOff = nil, true
	w.restore(backup)
	w.wantCalls()
	w.wantSummary("report its mounts")
	detach := state.Call{Volume: volumeKey("db"), Step: structs.StepControllerUnpublish, Node: "a"}
	must.ErrorContains(t, w.commit(&state.BeginCall{Call: detach}), "has not reported")
	machine.cutOff = false
	w.pass(10 * time.Second)
	w.wantRunning("app", "a1")
}

func TestRefusedGuessDoesNotHoldAVolumeForEver(t *testing.T) {
	refusing := func(w *world) { w.breakStep(structs.StepControllerUnpublish, callFault{err: errInternal}) }
	t.Run("from an attach", func(t *testing.T) {
		w := withVolume(t)
		w.restore(w.persist(w.store))
		refusing(w)
		w.breakStep(structs.StepControllerPublish, callFault{err: errInternal})
		w.run(writer("a"))
		w.repairStep(structs.StepControllerPublish)
		w.pass(time.Minute)
		w.wantRunning("app", "a")
	})
	t.Run("from a delete", func(t *testing.T) {
		w := withVolume(t)
		w.restore(w.persist(w.store))
		refusing(w)
		w.do(&state.DeleteVolume{Volume: volumeKey("db")})
		w.pass(time.Minute)
		must.MapEmpty(t, w.provider.disks)
	})
	t.Run("but is made again if it was right", func(t *testing.T) {
		w, backup := movedSinceBackup(t)
		w.node("b").powerOff()
		w.forgetUses()
		w.restoreBackup(backup)
		refusing(w)
		w.node("b").powerOn()
		w.pass(time.Minute)
		w.wantRunning("app")
		w.repairStep(structs.StepControllerUnpublish)
		w.pass(2 * structs.MaxBackoff)
		w.wantRunning("app", "a")
	})
}

func TestRefusedDetachOfASilentNodeIsNeverGivenUp(t *testing.T) {
	w, backup := movedSinceBackup(t, func(w *world) { w.provider.shares = true })
	w.node("b").cutOff = true
	w.breakStep(structs.StepControllerUnpublish, callFault{err: errInternal})
	w.restoreBackup(backup)
	w.pass(time.Hour)
	must.SliceContains(t, w.provider.calls, "detach db b")
	must.SliceNotContains(t, w.provider.calls, "attach db a")

	// Nor when it has owned up to its mount, and fallen silent again.
	w.node("b").cutOff, w.node("b").unmountFails = false, true
	w.pass(5 * time.Second)
	w.node("b").cutOff = true
	w.pass(time.Hour)
	must.SliceNotContains(t, w.provider.calls, "attach db a")
}

func TestTimeIsNoFenceForANodeThatNoDetachCanName(t *testing.T) {
	w := withWriter(t, toNewServers, func(w *world) { w.provider.shares = true })
	b := w.store.Snapshot().Node("b")
	must.NoError(t, w.commit(&state.RegisterNode{Node: b.ID, SecretHash: b.SecretHash, Info: b.Info, Machine: b.Machine}))
	backup := w.persist(w.store)
	w.node("b").cutOff, w.provider.calls = true, nil
	w.restoreBackup(backup)
	w.pass(time.Hour)
	w.wantCalls()
	w.wantRemedies("node out-of-service b")
}

func TestMountThatWillNotGoHoldsOnlyItsOwnVolume(t *testing.T) {
	w := withVolume(t)
	w.restore(w.persist(w.store))
	wiped := &state.RegisterNode{Node: "z", SecretHash: "secret", Info: structs.NodeInfo{Name: "z"}, MountsIncomplete: true}
	must.NoError(t, w.commit(wiped))
	w.run(writer("a"))
	w.wantRemedies("node status z")
	for _, stuck := range []string{"db", "logs"} {
		w.wantRunning("app")
		wiped.MountsIncomplete, wiped.Mounts = false, []structs.MountReport{{Plugin: plugin, Claim: structs.ClaimKey{Volume: structs.VolumeKey{ID: stuck}}}}
		w.do(wiped)
	}
	w.wantRunning("app", "a")
}

func TestDeletingTheWrongDiskDoesNotStartTheJobOnIt(t *testing.T) {
	w := withVolume(t)
	w.outOfBand = true
	db, backup := volumeKey("db"), w.persist(w.store)
	w.do(&state.DeregisterVolume{Volume: db})
	other := createOrder("db")
	other.Order.Spec.Name = "other"
	w.do(other)
	w.run(writer("a"))
	w.stopJob("app")
	w.pass(3 * time.Second)
	w.node("a").cutOff = true
	w.restore(backup)
	w.run(writer("b"))
	w.node("a").cutOff = false
	w.pass(10 * time.Second)

	w.do(&state.DeleteVolume{Volume: db, Deferred: true})
	w.pass(5 * time.Second)
	w.wantRunning("app")
	w.stopJob("app")
	w.pass(5 * time.Second)
	must.Nil(t, w.provider.named("db"))
	must.NotNil(t, w.provider.named("other"))
}

func TestClaimThatWasTakenBeforeANodeReportedWaitsForItsMount(t *testing.T) {
	for _, to := range []string{"a", "b"} {
		w := withVolume(t)
		backup := w.persist(w.store)
		w.run(writer("b"))
		b := w.node("b")
		b.cutOff, b.unmountFails = true, true
		w.restore(backup)
		w.run(writer(to))
		b.cutOff = false
		w.pass(10 * time.Second)
		w.wantRunning("app")
		claim := w.store.Snapshot().Holders(volumeKey("db"))[0]
		attach := state.Call{Volume: claim.Volume, Step: structs.StepControllerPublish, Node: claim.Node, Alloc: claim.Alloc}
		must.ErrorContains(t, w.commit(&state.BeginCall{Call: attach}), "not yet released")
		b.unmountFails = false
		w.pass(10 * time.Second)
		w.wantRunning("app", to)
	}
}

func TestClaimThatWaitedInTheBackupDoesNotCountAsNeverMounted(t *testing.T) {
	w := withWriter(t)
	w.breakStep(structs.StepControllerUnpublish, callFault{err: errInternal})
	w.run(writer("b"))
	waiter := w.explain().Claims[1]
	must.Eq(t, structs.ClaimWaiting, waiter.State)
	backup := w.persist(w.store)
	w.repairStep(structs.StepControllerUnpublish)
	w.pass(3 * time.Second)
	w.wantRunning("app", "b")

	// The restored state admits it anew, and then loses it with its node.
	w.node("b").cutOff = true
	w.restore(backup)
	w.awaitDown("b")
	w.pass(moment)
	claim := w.store.Snapshot().Claim(waiter.Key())
	must.Eq(t, structs.ClaimUnpublishing, claim.State)
	must.False(t, claim.Granted)
	must.ErrorContains(t, w.commit(&state.SkipUnmount{Claim: claim.Key()}), "has not reported")
}
