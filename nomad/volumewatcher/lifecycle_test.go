package volumewatcher

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

func TestLeakAtCreation(t *testing.T) {
	interrupted := func(t *testing.T) *world {
		w := newWorld(t, 1)
		w.breakStep(structs.StepCreate, callFault{err: errTimeout, anyway: true})
		w.do(createOrder("db"))
		w.newLeader()
		must.Eq(t, structs.VolumeCreating, w.volume().Phase())
		return w
	}
	t.Run("is replayed under the same name", func(t *testing.T) {
		w := interrupted(t)
		edited := createOrder("db")
		edited.Order.Spec.Name = "other"
		must.Eq(t, errs.Conflict, errs.ClassOf(w.commit(edited)))
		must.Eq(t, errs.Conflict, errs.ClassOf(w.commit(&state.DeregisterVolume{Volume: volumeKey("db")})))
		w.repairStep(structs.StepCreate)
		w.pass(2 * time.Second)
		must.MapLen(t, 1, w.provider.disks)
		must.Eq(t, w.provider.named("db").id, w.volume().ExternalID)
	})
	t.Run("is cleaned up by a delete", func(t *testing.T) {
		w := interrupted(t)
		w.repairStep(structs.StepCreate)
		w.do(&state.DeleteVolume{Volume: volumeKey("db")})
		w.wantRepeats("create db", "delete db")
		must.MapEmpty(t, w.provider.disks)
		must.Nil(t, w.volume())
	})
	t.Run("outlasts a plain error after the doubt", func(t *testing.T) {
		w := interrupted(t)
		w.breakStep(structs.StepCreate, callFault{err: errInternal})
		w.pass(time.Minute)
		w.wantSummary("create", "internal error")
	})
}

func TestRefusedCreateLeavesNoRecord(t *testing.T) {
	w := newWorld(t, 1)
	w.breakStep(structs.StepCreate, callFault{err: errInternal})
	w.do(createOrder("db"))
	w.wantCalls("create db")
	must.Nil(t, w.volume())
}

func TestTwoRecordsOneDiskByCreatingARegisteredOne(t *testing.T) {
	w := newWorld(t, 1)
	registered := createOrder("first")
	registered.Order.Create, registered.Order.Spec.ExternalID = false, "old"
	registered.Order.Spec.Settings.MutableParameters = nil
	w.do(registered)
	w.provider.disks["old"] = &disk{id: "old", name: "db"}
	w.do(createOrder("db"))
	w.wantCalls("create db")
	must.Nil(t, w.volume())
	must.MapLen(t, 1, w.provider.disks)
}

func TestUnsafeRemovalIsRefusedAndAMarkFollowsTheLastDetach(t *testing.T) {
	w := withWriter(t)
	key := volumeKey("db")
	for _, cmd := range []state.Command{&state.DeleteVolume{Volume: key}, &state.DeregisterVolume{Volume: key}, &state.DeregisterVolume{Volume: key, Force: true}} {
		must.ErrorContains(t, w.commit(cmd), `of job "app" on node a`)
	}
	w.do(&state.DeleteVolume{Volume: key, Deferred: true})
	w.wantCalls()
	must.Eq(t, structs.VolumeTerminating, w.volume().Phase())

	w.settings.DeferredDelete = false
	w.newLeader()
	w.breakStep(structs.StepDelete, callFault{err: errInternal})
	w.stopJob("app")
	w.repairStep(structs.StepDelete)
	w.newLeader()
	w.pass(2 * time.Second)
	w.wantRepeats("detach db a", "delete db")
	must.Nil(t, w.volume())
}

func TestMarkStopsWaitersAndCanBeTakenBack(t *testing.T) {
	w := withWriter(t)
	w.node("a").unmountFails = true
	w.run(writer("b"))
	must.Len(t, 2, w.explain().Claims)
	w.do(&state.DeleteVolume{Volume: volumeKey("db"), Deferred: true})
	must.Len(t, 1, w.explain().Claims)

	w.do(&state.KeepVolume{Volume: volumeKey("db")})
	w.node("a").unmountFails = false
	w.pass(2 * time.Second)
	w.wantRunning("app", "b")
}

func TestRefusedDeleteLeavesNoMarkButAnUncertainOneDoes(t *testing.T) {
	w := withVolume(t)
	w.breakStep(structs.StepDelete, callFault{err: errInternal})
	w.do(&state.DeleteVolume{Volume: volumeKey("db")})
	w.wantCalls("delete db")
	must.Eq(t, structs.VolumeReady, w.volume().Phase())

	w.breakStep(structs.StepDelete, callFault{err: errTimeout})
	w.do(&state.DeleteVolume{Volume: volumeKey("db")})
	must.Eq(t, errs.Conflict, errs.ClassOf(w.commit(&state.KeepVolume{Volume: volumeKey("db")})))
	w.run(writer("a"))
	w.wantRepeats("delete db")
}

func TestInfeasibleModifyIsRetriedSlowly(t *testing.T) {
	w := withWriter(t)
	w.do(modifyOrder("db", "impossible"))
	w.do(modifyOrder("db", "impossible"))
	w.wantCalls("modify db impossible")
	must.Eq(t, structs.ModifyInfeasible, w.volume().Modification.Status())
	must.Eq(t, "pannier volume modify -withdraw db", w.explain().Steps[0].Remedies[1].Command)

	w.run(writer("b"))
	w.wantCalls("detach db a", "attach db b")
	w.pass(2 * structs.MaxBackoff)
	w.wantCalls("modify db impossible", "modify db impossible")
	w.pass(time.Hour)
	must.Len(t, 1, w.eventsOf(structs.EventFailed))
	w.provider.calls = nil

	w.do(modifyOrder("db", "300"))
	w.wantCalls("modify db 300")
	must.Nil(t, w.volume().Modification)
	must.Eq(t, "300", w.volume().Mutable["iops"])
}

func TestModifyToTheCurrentValuesMakesNoCall(t *testing.T) {
	w := withVolume(t)
	w.do(modifyOrder("db", "100"))
	w.do(modifyOrder("db", "impossible"))
	w.do(modifyOrder("db", "100"))
	w.pass(time.Hour)
	w.wantCalls("modify db impossible")
	must.Nil(t, w.volume().Modification)
}

func TestUncertainModifyIsSettledBeforeTheNextTarget(t *testing.T) {
	for last, next := range map[string]*state.ModifyVolume{"500": modifyOrder("db", "500"), "100": {Volume: volumeKey("db")}} {
		w := withVolume(t)
		w.breakStep(structs.StepModify, callFault{err: errTimeout, anyway: true})
		w.do(modifyOrder("db", "300"))
		must.Eq(t, structs.ModifyInProgress, w.volume().Modification.Status())
		w.do(next)
		w.wantRepeats("modify db 300")
		w.repairStep(structs.StepModify)
		w.pass(2 * time.Second)
		w.wantCalls("modify db 300", "modify db "+last)
		must.Eq(t, last, w.volume().Mutable["iops"])
	}
}

func TestWithdrawnModifyIsUndoneThoughItsRepeatFailed(t *testing.T) {
	for _, withdrawFirst := range []bool{true, false} {
		w := withVolume(t)
		w.breakStep(structs.StepModify, callFault{err: errTimeout, anyway: true})
		w.do(modifyOrder("db", "300"))
		if withdrawFirst {
			w.do(&state.ModifyVolume{Volume: volumeKey("db")})
		}
		w.breakStep(structs.StepModify, callFault{err: errInternal})
		w.pass(2 * time.Second)
		w.do(&state.ModifyVolume{Volume: volumeKey("db")})
		w.repairStep(structs.StepModify)
		w.pass(2 * time.Second)
		w.wantRepeats("modify db 300", "modify db 100")
		must.Eq(t, "100", w.provider.named("db").mutable["iops"])
		must.Nil(t, w.volume().Modification)
	}
}

func TestMoveToAClassWaitsForItAndHoldsIt(t *testing.T) {
	w := withVolume(t)
	w.do(&state.ModifyVolume{Volume: volumeKey("db"), Target: structs.ModifyTarget{Class: "gold"}})
	must.Eq(t, structs.ModifyPending, w.volume().Modification.Status())
	w.wantSummary(`a class named "gold"`)

	w.do(classOrder("gold", "impossible"))
	w.do(&state.DeleteClass{Name: "gold"})
	must.True(t, w.store.Snapshot().Class("gold").Terminating)
	w.do(classOrder("gold", "900"))
	w.wantCalls("modify db impossible", "modify db 900")
	must.Eq(t, "gold", w.volume().Class)

	w.do(&state.DeleteClass{Name: "gold"})
	must.NotNil(t, w.store.Snapshot().Class("gold"))
	w.do(&state.DeleteVolume{Volume: volumeKey("db")})
	must.Nil(t, w.store.Snapshot().Class("gold"))
}

func expandOrder(size int64) *state.ExpandVolume {
	return &state.ExpandVolume{Volume: volumeKey("db"), Size: size}
}

func TestExpansionGoesWrong(t *testing.T) {
	t.Run("an impossible size is kept apart, and a smaller one accepted", func(t *testing.T) {
		w := withWriter(t)
		w.do(expandOrder(2 * maxSize))
		w.pass(time.Minute)
		w.wantCalls("expand db 2199023255552")
		must.Eq(t, gigabyte, w.volume().Capacity)
		must.Eq(t, 2*maxSize, w.volume().WantedSize())
		w.do(expandOrder(2 * gigabyte))
		w.wantCalls("expand db 2147483648")
		must.Eq(t, 2*gigabyte, w.volume().Capacity)
		must.Eq(t, errs.Invalid, errs.ClassOf(w.commit(expandOrder(gigabyte))))
	})
	t.Run("the node step waits for a mount, and its failure shows", func(t *testing.T) {
		w := withVolume(t, func(w *world) { w.provider.growsOnNode = true })
		w.do(expandOrder(2 * gigabyte))
		w.wantSummary("node-expand", "a writer to mount")
		w.breakStep(structs.StepNodeExpand, callFault{err: errInternal})
		w.run(writer("a"))
		w.wantSummary("node-expand", "internal error")
		w.repairStep(structs.StepNodeExpand)
		w.pass(2 * time.Second)
		w.wantCalls("expand db 2147483648", "attach db a", "node-expand db a")
		must.False(t, w.volume().Unfinished())
	})
	t.Run("an offline plugin grows it between two attachments", func(t *testing.T) {
		w := withWriter(t, func(w *world) { w.provider.controller.ExpandOffline = true })
		w.do(expandOrder(2 * gigabyte))
		w.wantCalls()
		w.run(writer("b"))
		w.wantCalls("detach db a", "expand db 2147483648", "attach db b")
	})
	t.Run("one that is refused as in use gets the gap between two attachments", func(t *testing.T) {
		w := withWriter(t)
		w.breakStep(structs.StepExpand, callFault{err: &errs.Error{Class: errs.Final, Reason: errs.ReasonInUse, Message: "in use"}})
		w.do(expandOrder(2 * gigabyte))
		w.pass(time.Hour)
		w.wantRepeats("expand db 2147483648")
		w.repairStep(structs.StepExpand)
		w.run(writer("b"))
		w.wantCalls("detach db a", "expand db 2147483648", "attach db b")
	})
	t.Run("an answer that falls short is no success", func(t *testing.T) {
		w := withVolume(t)
		w.provider.distort = func(r *structs.ControllerResult) { r.Capacity = gigabyte }
		w.do(expandOrder(2 * gigabyte))
		must.Eq(t, 2*gigabyte, w.volume().WantedSize())
		w.wantSummary("1073741824 bytes in place of 2147483648")
	})
	t.Run("no node step is owed to nodes that have none", func(t *testing.T) {
		w := withWriter(t)
		w.provider.distort = func(r *structs.ControllerResult) { r.NodeExpansion = true }
		w.do(expandOrder(2 * gigabyte))
		w.wantCalls("expand db 2147483648")
		must.False(t, w.volume().Unfinished())
	})
	t.Run("a node step that must not be retried waits for the next mount", func(t *testing.T) {
		w := withWriter(t, func(w *world) { w.provider.growsOnNode = true })
		w.breakStep(structs.StepNodeExpand, callFault{err: &errs.Error{Class: errs.Infeasible, Reason: errs.ReasonNoRetry, Message: "mounted"}})
		w.do(expandOrder(2 * gigabyte))
		w.repairStep(structs.StepNodeExpand)
		w.pass(time.Hour)
		w.wantCalls("expand db 2147483648")
		w.wantSummary("the next mount", "mounted")
		w.run(writer("b"))
		w.wantCalls("detach db a", "attach db b", "node-expand db b")
	})
	t.Run("a plugin that grows on the node alone gets no controller call", func(t *testing.T) {
		w := withWriter(t, func(w *world) { w.provider.controller.Expand, w.provider.growsOnNode = false, true })
		w.do(expandOrder(2 * gigabyte))
		w.wantCalls("node-expand db a")
		must.Eq(t, 2*gigabyte, w.volume().Capacity)
	})
}

func TestSnapshotIsRepeatedUntilReadyAndOutlivesItsVolume(t *testing.T) {
	w := withVolume(t)
	w.breakStep(structs.StepSnapshot, callFault{err: errTimeout})
	w.do(&state.CreateSnapshot{Volume: volumeKey("db"), Name: "nightly"})
	must.ErrorContains(t, w.commit(&state.DeleteVolume{Volume: volumeKey("db")}), "nightly")
	w.repairStep(structs.StepSnapshot)
	w.pass(3 * time.Second)
	key := structs.SnapshotKey{Plugin: plugin, Name: "nightly"}
	must.Eq(t, structs.SnapshotReady, w.store.Snapshot().VolumeSnapshot(key).Phase)

	w.do(&state.DeleteVolume{Volume: volumeKey("db")})
	w.do(&state.DeleteSnapshot{Namespace: structs.DefaultNamespace, Plugin: plugin, ID: "nightly"})
	w.wantRepeats("snapshot db", "delete db", "delete-snapshot disk/nightly")
	must.MapEmpty(t, w.provider.snapshots)
	must.Nil(t, w.store.Snapshot().VolumeSnapshot(key))
}

func TestSnapshotIsDeletedByItsOwnPluginAfterItsVolumesIDIsReused(t *testing.T) {
	remove := &state.DeleteSnapshot{Namespace: structs.DefaultNamespace, Plugin: plugin, ID: "nightly"}
	successor := createOrder("db")
	successor.Order.Create, successor.Order.Spec.Settings = false, structs.VolumeSettings{Plugin: "other", Secrets: structs.Secrets{"key": "another"}}
	withSnapshot := func(t *testing.T) *world {
		w := withVolume(t)
		w.do(&state.CreateSnapshot{Volume: volumeKey("db"), Name: "nightly"})
		w.wantRepeats("snapshot db")
		other := &structs.PluginInstance{Plugin: "other", Role: structs.PluginNode}
		must.NoError(t, w.commit(&state.RegisterNode{Node: "d", Plugins: []*structs.PluginInstance{other}}))
		return w
	}
	t.Run("asked for later", func(t *testing.T) {
		w := withSnapshot(t)
		w.do(&state.DeleteVolume{Volume: volumeKey("db")})
		w.do(successor)
		w.do(remove)
		w.wantCalls("delete db", "delete-snapshot disk/nightly")
		must.MapEmpty(t, w.provider.snapshots)
	})
	t.Run("under way already", func(t *testing.T) {
		w := withSnapshot(t)
		w.breakStep(structs.StepDeleteSnapshot, callFault{err: errTimeout})
		w.do(remove)
		w.do(&state.DeleteVolume{Volume: volumeKey("db")})
		must.ErrorContains(t, w.commit(successor), `still deleting snapshot "nightly"`)
		w.repairStep(structs.StepDeleteSnapshot)
		w.pass(2 * time.Second)
		must.MapEmpty(t, w.provider.snapshots)
		w.do(successor)
	})
}

func TestARemedyNamesTheDefaultNamespaceOnceThereIsAnother(t *testing.T) {
	w := newWorld(t, 1)
	remedy := func() string { return (&view{snap: w.store.Snapshot(), key: volumeKey("db")}).command("volume delete") }
	must.Eq(t, "pannier volume delete db", remedy())
	w.do(&state.PutNamespace{Namespace: structs.Namespace{Name: "team"}})
	must.Eq(t, "pannier volume delete -namespace default db", remedy())
}

func TestRemediesAreSafeToPaste(t *testing.T) {
	v := &view{key: structs.VolumeKey{Namespace: "prod", ID: "-it's[0]"}}
	must.Eq(t, `pannier volume detach -namespace prod -- '-it'\''s[0]' node`, v.command("volume detach", "node"))
}

func TestScratchVolumeThatIsNotYetMadeCanBeDeleted(t *testing.T) {
	w := withClass(t)
	w.breakStep(structs.StepCreate, callFault{err: errThrottled})
	job := provisioner("a")
	job.Groups[0].Volumes[0].Provision.Ephemeral = true
	w.run(job)
	w.pass(10 * time.Second)
	scratch := slices.Collect(w.store.Snapshot().Volumes(state.Page{}))
	must.Len(t, 1, scratch)
	must.NoError(t, w.commit(&state.DeleteVolume{Volume: scratch[0].Key(), Deferred: true}))
	must.Nil(t, w.store.Snapshot().Volume(scratch[0].Key()))
}

func TestAnExpansionNamesTheCapabilityInUse(t *testing.T) {
	block := structs.Capability{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.BlockDevice}
	for name, c := range map[string]struct {
		inUse []structs.Capability
		want  structs.Capability
	}{
		"idle":         {want: capability(structs.SingleNodeReader)},
		"file system":  {[]structs.Capability{capability(structs.MultiNodeMultiWriter)}, capability(structs.MultiNodeMultiWriter)},
		"block device": {[]structs.Capability{block}, block},
	} {
		w, order := newWorld(t, 1, func(w *world) { w.provider.growsOnNode = true }), createOrder("db")
		order.Order.Spec.Capabilities = append([]structs.Capability{block}, order.Order.Spec.Capabilities...)
		w.do(order)
		for _, used := range c.inUse {
			job := writer("a")
			job.Groups[0].Volumes[0].Capability = used
			w.run(job)
		}
		told, _ := expandsAs(w.store.Snapshot(), w.volume())
		must.Eq(t, c.want, told, must.Sprint(name))
		w.do(&state.ExpandVolume{Volume: volumeKey("db"), Size: 2 * gigabyte})
		must.Eq(t, name == "file system", w.provider.named("db").usable == 2*gigabyte, must.Sprint(name))
	}
}

func TestACreateThatIsNeverAnsweredHasAWayOut(t *testing.T) {
	w := newWorld(t, 1)
	w.breakStep(structs.StepCreate, callFault{err: errAborted})
	w.do(createOrder("db"))
	w.wantRemedies("pannier volume delete db")
	w.do(&state.DeleteVolume{Volume: volumeKey("db")})
	w.wantRemedies(`a disk named "db"`, "pannier volume deregister -force db")
	must.StrNotContains(t, fmt.Sprint(w.explain().Steps[0].Remedies), "volume delete")

	w.do(&state.DeregisterVolume{Volume: volumeKey("db"), Force: true})
	must.Nil(t, w.volume())
	must.SliceEmpty(t, w.workers())
}
