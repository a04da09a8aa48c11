package volumewatcher

import (
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// keepSnapshot takes the snapshot "kept" of the volume, and returns an order to restore the volumes from it.
func (w *world) keepSnapshot(of string, names ...string) *state.StartRestore {
	w.do(&state.CreateSnapshot{Volume: volumeKey(of), Name: "kept"})
	w.provider.calls = nil
	return w.restoreOrder("kept", names...)
}

func (w *world) awaitPhase(order *state.StartRestore, phase structs.ReplacementPhase) *structs.Replacement {
	w.t.Helper()
	now := func() *structs.Replacement { return w.store.Snapshot().Replacement(order.Key) }
	if !w.passUntil(time.Minute, func() bool { return now().Phase == phase }) {
		w.fail("the restore is not %s, but %+v: %+v", phase, now(), w.store.Snapshot().NextStep(now(), w.now))
	}
	return now()
}

// swapIn plays the restore to its end, and returns the volume that the first old disk has become.
func (w *world) swapIn(order *state.StartRestore) structs.VolumeKey {
	w.t.Helper()
	must.NoError(w.t, w.commit(order))
	r := w.awaitPhase(order, structs.ReplaceDone)
	w.pass(2 * moment)
	return r.Volume(r.Parts[0].Aside)
}

// disksInUse returns the disks that jobs' tasks run on.
func (w *world) disksInUse() (disks []string) {
	for _, n := range w.nodes {
		for _, a := range n.allocs {
			for _, m := range a.mounts {
				if !a.copies {
					disks = append(disks, m.disk)
				}
			}
		}
	}
	return disks
}

func (w *world) wantVolumes(want ...string) {
	w.t.Helper()
	var ids []string
	for v := range w.store.Snapshot().Volumes(state.Page{}) {
		ids = append(ids, v.Spec.ID)
	}
	if !slices.Equal(ids, want) {
		w.fail("the volumes are %q, not %q", ids, want)
	}
}

func provisioning(job *workload.Job) *workload.Job {
	job.Groups[0].Volumes[0].Provision = &workload.Provision{Class: "fast", Size: gigabyte}
	return job
}

func TestASwapRestartsTheUsersOnTheNewDiskAndKeepsTheOld(t *testing.T) {
	w := withVolume(t)
	// The rival is the older job, and so would be planned first.
	w.run(service("rival", "nowhere", uses("db", structs.SingleNodeWriter)))
	app := writer("a")
	app.Groups[0].Reschedule = workload.ReschedulePolicy{}
	w.run(app)
	w.run(service("rival", "b", uses("db", structs.SingleNodeWriter)))
	order, old, job := w.keepSnapshot("db", "db"), w.volume().ExternalID, w.store.Snapshot().Job(jobKey("app"))

	w.breakStep(structs.StepCreate, callFault{takes: 5 * time.Second})
	w.do(order)
	w.wantRunning("app", "a")
	w.wantSummary("restore 00000001 of backup backup", "to make volume")
	w.wantRemedies("backup restore -cancel 00000001")
	must.Eq(t, errs.Conflict, errs.ClassOf(w.commit(modifyOrder("db", "300"))))
	must.Eq(t, errs.Conflict, errs.ClassOf(w.commit(&state.CreateSnapshot{Volume: volumeKey("db-restore-00000001"), Name: "half"})))

	aside := volumeKey(w.awaitPhase(order, structs.ReplaceDone).Parts[0].Aside)
	w.pass(2 * moment)
	snap := w.store.Snapshot()
	w.wantRunning("app", "a")
	w.wantVolumes("db", aside.ID)
	must.Eq(t, []string{w.volume().ExternalID}, w.disksInUse())
	must.Eq(t, old, snap.Volume(aside).ExternalID)
	must.True(t, job == snap.Job(jobKey("app")))
	for alloc := range snap.JobAllocs(jobKey("app")) {
		must.SliceEmpty(t, alloc.Reschedules)
	}
	must.True(t, snap.VolumeSnapshot(order.Sources[0].Snapshot).Of(snap.Volume(aside)))
	must.StrContains(t, Explain(snap, aside, w.conditions()).Summary, `It was the disk of volume "db", and is deleted at`)
	must.Eq(t, errs.Conflict, errs.ClassOf(w.commit(&state.CancelReplacement{Key: order.Key})))

	w.newLeader()
	w.pass(keepReplaced)
	w.wantVolumes("db")
	must.MapLen(t, 1, w.provider.disks)
	must.SliceEmpty(t, slices.DeleteFunc(w.workers(), func(r *routine) bool { return r.ended }))
}

func TestAnOldDiskThatSomeoneWantsIsNotDeleted(t *testing.T) {
	for name, want := range map[string]func(*world, structs.VolumeKey){
		"a job used it": func(w *world, aside structs.VolumeKey) {
			w.run(service("salvage", "b", uses(aside.ID, structs.SingleNodeWriter)))
			w.stopJob("salvage")
		},
		"it is kept": func(w *world, aside structs.VolumeKey) { w.do(&state.KeepVolume{Volume: aside}) },
		"the state is restored": func(w *world, _ structs.VolumeKey) {
			w.restoreBackup(w.persist(w.store))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := withVolume(t)
			aside := w.swapIn(w.keepSnapshot("db", "db"))
			want(w, aside)
			w.pass(2 * keepReplaced)
			w.wantVolumes("db", aside.ID)
		})
	}
}

func TestTheOldDiskTakesTheClaimOfANodeThatIsNotFenced(t *testing.T) {
	for _, losesFile := range []bool{false, true} {
		w := withVolume(t, func(w *world) { w.provider.detachIsNoFence = true })
		w.run(service("app", "", uses("db", structs.SingleNodeWriter)))
		n, order, old := w.node(w.runningOn("app")[0]), w.keepSnapshot("db", "db"), w.volume().ExternalID
		n.cutOff = true
		w.awaitDown(n.name)

		aside := w.swapIn(order)
		must.SliceContainsAll(t, []string{old, w.volume().ExternalID}, w.disksInUse())
		w.pass(2 * keepReplaced)
		must.ErrorContains(t, w.store.Snapshot().CheckUnused(aside), "on node "+n.name)
		must.MapContainsKey(t, w.provider.disks, old)

		// The node knows the mount only by the old ID, and must not confirm the claim before that is gone.
		if n.unmountFails = true; losesFile {
			n.loseFile(false)
		}
		n.cutOff = false
		w.pass(10 * time.Second)
		must.Error(t, w.store.Snapshot().CheckUnused(aside))
		n.unmountFails = false
		w.pass(10 * time.Second)
		w.wantVolumes("db")
		must.Eq(t, []string{w.volume().ExternalID}, w.disksInUse())
	}
}

func TestANodeMountsTheNewDiskBesideAnOldOneThatWillNotGo(t *testing.T) {
	w := withWriter(t)
	order := w.keepSnapshot("db", "db")
	w.node("a").unmountFails = true
	aside := w.swapIn(order)
	w.pass(2 * time.Second)
	must.Eq(t, []string{w.volume().ExternalID}, w.disksInUse())
	must.Error(t, w.store.Snapshot().CheckUnused(aside))

	w.node("a").unmountFails = false
	w.pass(5 * time.Second)
	must.NoError(t, w.store.Snapshot().CheckUnused(aside))
	w.wantRunning("app", "a")
}

func TestASwapWaitsOutAnUnansweredCallButNotADeadProvider(t *testing.T) {
	w := withWriter(t)
	order := w.keepSnapshot("db", "db")
	w.breakStep(structs.StepSnapshot, callFault{err: errTimeout})
	w.do(&state.CreateSnapshot{Volume: volumeKey("db"), Name: "never"})
	w.do(order)
	w.awaitPhase(order, structs.ReplaceSwapping)
	w.wantSummary("the answer to the snapshot call")
	aside := volumeKey(w.awaitPhase(order, structs.ReplaceDone).Parts[0].Aside)
	w.repairStep(structs.StepSnapshot)
	w.pass(5 * time.Second)
	w.wantRunning("app", "a")
	taken := w.store.Snapshot().VolumeSnapshot(structs.SnapshotKey{Plugin: plugin, Name: "never"})
	must.True(t, taken.Phase == structs.SnapshotReady && taken.Volume == aside)
}

func TestUsersFollowTheDiskThatTheVolumeEndsUpWith(t *testing.T) {
	for _, cancelled := range []bool{false, true} {
		w := newWorld(t, 1, func(w *world) { w.provider.controller.Topology = true })
		create := createOrder("db")
		create.Order.Spec.Settings.Topology.Required = []structs.Topology{{"zone": "b"}}
		w.do(create)
		w.run(service("app", "", uses("db", structs.SingleNodeWriter)))
		order := w.keepSnapshot("db", "db")
		order.Node = "c"
		w.breakStep(structs.StepNodeUnpublish, callFault{takes: 2 * time.Second})
		w.do(order)
		w.awaitPhase(order, structs.ReplaceStopping)
		w.wantSummary("unmount the volume")
		want := "c"
		if cancelled {
			want = "b"
			w.do(&state.CancelReplacement{Key: order.Key})
		}
		w.pass(10 * time.Second)
		w.wantRunning("app", want)
		// The file that made the volume still applies, and changes nothing.
		before := w.volume()
		w.do(create)
		must.True(t, before == w.volume())
	}
}

func TestAJobThatProvisionsNeverGetsTheWrongDiskAfterASwap(t *testing.T) {
	start := func() (*world, string) {
		w := newWorld(t, 1)
		w.do(classOrder("fast", "200"))
		w.run(provisioning(writer("a")))
		order := w.keepSnapshot("db", "db")
		order.Keep = 0
		old := w.volume().ExternalID
		w.swapIn(order)
		w.stopJob("app")
		return w, old
	}
	w, old := start()
	for range 2 {
		w.do(&state.DeleteVolume{Volume: volumeKey("db")})
		w.run(provisioning(writer("a")))
		w.wantRunning("app", "a")
		must.SliceNotContains(t, w.disksInUse(), old)
		w.stopJob("app")
	}

	w, _ = start()
	restored := w.volume().ExternalID
	w.outOfBand = true
	w.do(&state.DeregisterVolume{Volume: volumeKey("db")})
	w.run(provisioning(writer("a")))
	w.wantRunning("app")
	w.wantSummary(restored)
}

func TestARestoredStateThatIsBehindASwapHoldsTheVolumeAndDeletesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		phase              structs.ReplacementPhase
		newServers, isIdle bool
	}{
		"before the restore":           {newServers: true},
		"while the disk was made":      {phase: structs.ReplaceCreating, newServers: true},
		"with the next claim waiting":  {phase: structs.ReplaceStopping, newServers: true},
		"with no mount since the swap": {phase: structs.ReplaceCreating, isIdle: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := withWriter(t)
			order, backup := w.keepSnapshot("db", "db"), w.persist(w.store)
			if c.isIdle {
				w.stopJob("app")
			}
			w.breakStep(structs.StepNodeUnpublish, callFault{takes: time.Second})
			must.NoError(t, w.commit(order))
			if c.phase != "" {
				w.awaitPhase(order, c.phase)
				if c.phase == structs.ReplaceStopping {
					w.pass(moment)
				}
				backup = w.persist(w.store)
			}
			w.awaitPhase(order, structs.ReplaceDone)
			w.pass(3 * time.Second)
			restored := w.volume().ExternalID

			w.toNewServers = c.newServers
			w.restoreBackup(backup)
			w.pass(5 * time.Second)
			w.run(writer("a"))
			w.pass(2 * keepReplaced)
			must.True(t, w.volume().Holds(structs.HoldUse))
			must.Eq(t, restored, w.volume().Hold.Disk)
			must.SliceEmpty(t, w.disksInUse())
			must.MapLen(t, 2, w.provider.disks)
		})
	}
}

func TestAJobWaitsForAVolumeThatARestoreMakes(t *testing.T) {
	w := newWorld(t, 1)
	w.do(classOrder("fast", "200"))
	w.do(createOrder("other"))
	order := w.keepSnapshot("other", "db")
	w.breakStep(structs.StepCreate, callFault{takes: 3 * time.Second, err: errInternal})
	w.do(order)
	w.run(provisioning(writer("a")))
	must.StrContains(t, w.awaitPhase(order, structs.ReplaceFailed).Error, "did not make the new disk for \"db\": internal error")

	w.repairStep(structs.StepCreate)
	w.pass(10 * time.Second)
	w.wantRunning("app")
	w.wantVolumes("db", "other")
	w.wantSummary("another restore, or an operator")
	must.MapLen(t, 1, w.provider.disks)

	w.swapIn(w.restoreOrder("kept", "db"))
	w.wantRunning("app", "a")
	w.wantVolumes("db", "other")
	must.True(t, w.filled[w.disksInUse()[0]])
}

func TestAFailureBeforeTheSwapLeavesOnlyWhatWasThere(t *testing.T) {
	for cause, harm := range map[string]func(*world){
		"too large": func(w *world) {
			w.breakStep(structs.StepCreate, callFault{err: errs.Errorf(errs.Infeasible, "too large")})
		},
		"did not confirm that it filled": func(w *world) {
			w.provider.distort = func(r *structs.ControllerResult) {
				if r.Volume != nil {
					r.Volume.Source = structs.ContentSource{}
				}
			}
		},
		`"db-restore-00000001" was deleted`: func(w *world) {
			_ = w.commit(&state.DeleteVolume{Volume: volumeKey("db-restore-00000001")})
		},
	} {
		t.Run(cause, func(t *testing.T) {
			w := withWriter(t)
			order, user := w.keepSnapshot("db", "db", "log"), w.node("a").allocs[0]
			must.NoError(t, w.commit(order))
			harm(w)
			must.StrContains(t, w.awaitPhase(order, structs.ReplaceFailed).Error, cause)
			w.pass(5 * time.Second)
			w.wantVolumes("db")
			must.MapLen(t, 1, w.provider.disks)
			must.True(t, user.running && w.volume().Swap == nil)
		})
	}
}
