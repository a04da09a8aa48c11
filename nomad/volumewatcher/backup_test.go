package volumewatcher

import (
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/nomad/backups"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func withoutGroups(w *world)    { w.provider.controller.GroupSnapshot = false }
func withoutSnapshots(w *world) { withoutGroups(w); w.provider.controller.Snapshot = false }
func withDrafts(w *world)       { withoutGroups(w); w.provider.controller.Drafts = true }

func database(policy *workload.BackupPolicy) *workload.Job {
	job := service("app", "a", uses("db", structs.SingleNodeWriter), uses("log", structs.SingleNodeWriter))
	job.Groups[0].Backup = policy
	return job
}

// withDatabase has a repository, and job "app" writing to two volumes on node a.
func withDatabase(t *testing.T, policy *workload.BackupPolicy, options ...func(*world)) *world {
	w := withTwoVolumes(t, append(options, takesBackups)...)
	w.do(repositoryOrder(vault))
	w.run(database(policy))
	w.wantRunning("app", "a")
	return w
}

func (w *world) startBackup(r backups.Request) structs.BackupKey {
	w.t.Helper()
	r.Namespace = structs.DefaultNamespace
	orders, err := backups.Orders(w.store.Snapshot(), r, w.newBackupID)
	must.NoError(w.t, err)
	must.NoError(w.t, w.commit(&state.StartBackups{Orders: orders}))
	return orders[0].Key
}

func (w *world) awaitBackupIn(key structs.BackupKey, phase structs.BackupPhase) {
	w.t.Helper()
	if !w.passUntil(time.Minute, func() bool { return w.store.Snapshot().Backup(key).Phase == phase }) {
		w.fail("backup %s is not %s: %+v", key.ID, phase, w.store.Snapshot().Backup(key))
	}
}

func (w *world) frozen() bool {
	return slices.ContainsFunc(w.nodes, func(n *node) bool {
		return slices.ContainsFunc(n.allocs, func(a *nodeAlloc) bool {
			for _, p := range a.pauses {
				if a.holds(p) {
					return true
				}
			}
			return false
		})
	})
}

func (w *world) backupsIn(phase structs.BackupPhase) []*structs.Backup {
	return slices.DeleteFunc(slices.Collect(w.store.Snapshot().Backups(state.Page{})), func(b *structs.Backup) bool { return b.Phase != phase })
}

func (w *world) schedule() *structs.BackupSchedule {
	return w.store.Snapshot().BackupSchedule(structs.BackupSlot{Namespace: structs.DefaultNamespace, Job: "app", Group: "group"})
}

func TestEachKindOfDriverGetsItsMethodAndAnyLeaderFinishes(t *testing.T) {
	for name, c := range map[string]struct {
		driver func(*world)
		idle   bool
		want   structs.BackupMethod
	}{
		"groups":             {func(*world) {}, false, structs.ByGroupSnapshot},
		"refused groups":     {func(*world) {}, false, structs.BySnapshots},
		"snapshots":          {withoutGroups, false, structs.BySnapshots},
		"drafts":             {withDrafts, false, structs.BySnapshots},
		"none":               {withoutSnapshots, false, structs.ByTwoPasses},
		"idle":               {withoutGroups, true, structs.BySnapshots},
		"idle and with none": {withoutSnapshots, true, structs.ByOnePass},
	} {
		t.Run(name, func(t *testing.T) {
			policy := backupPolicy("", vault)
			policy.MaxPause, policy.Keep = 10*time.Second, nil
			w := withDatabase(t, policy, c.driver)
			if w.refusesGroups = name == "refused groups"; c.idle {
				w.stopJob("app")
			}
			for _, phase := range []structs.BackupPhase{
				structs.BackupPreparing, structs.BackupPausing, structs.BackupCutting, structs.BackupResuming, structs.BackupSettling, structs.BackupCopying, structs.BackupGood,
			} {
				key := w.startBackup(backups.Request{Job: "app"})
				w.awaitBackupIn(key, phase)
				w.newLeader()
				w.awaitBackupIn(key, structs.BackupGood)
				must.Eq(t, c.want, w.store.Snapshot().Backup(key).Method)
				w.awaitBackups()
			}
			w.checkOnlyGoodIsLeft()
			w.wantNoSnapshots()
		})
	}
}

func TestABadDayEndsABackupAtOnceAndLeavesNothing(t *testing.T) {
	slowCuts := func(w *world) { w.breakStep(structs.StepSnapshot, callFault{takes: 3 * time.Second}) }
	for name, c := range map[string]struct {
		driver func(*world)
		// trouble comes as the backup enters the phase.
		phase   structs.BackupPhase
		trouble func(*world)
		says    string
		within  time.Duration
	}{
		"slow cuts":    {withoutGroups, structs.BackupWaiting, slowCuts, "max_pause (2s)", 3 * time.Second},
		"a slow pass":  {withoutSnapshots, structs.BackupPausing, func(w *world) { w.passTakes = time.Minute }, "second pass", 3 * time.Second},
		"before fails": {withoutGroups, structs.BackupWaiting, func(w *world) { w.beforeFails = true }, "`before` failed", moment},
		"a refusal": {withoutGroups, structs.BackupWaiting, func(w *world) {
			w.breakStep(structs.StepSnapshot, callFault{err: errs.Errorf(errs.Infeasible, "over quota")})
		}, "over quota", moment},
		"the snapshot is ignored": {withoutGroups, structs.BackupWaiting, func(w *world) { w.provider.ignoresSources = true }, "did not confirm", 2 * time.Second},
		"a full repository": {withDrafts, structs.BackupCopying, func(w *world) {
			w.copierFails = map[structs.CopyKind]error{structs.CopyBackup: errs.Failed(errs.ReasonRepositoryFull, "no space left")}
		}, "no space left", 2 * time.Second},
		"the job stops":      {withoutGroups, structs.BackupPausing, func(w *world) { slowCuts(w); w.stopJob("app") }, "was stopped", moment},
		"the node is lost":   {withoutSnapshots, structs.BackupPreparing, func(w *world) { w.lose("a"); w.node("a").powerOn() }, "is down", moment},
		"the agent restarts": {withoutGroups, structs.BackupCutting, func(w *world) { w.node("a").killAgent(); w.node("a").startAgent() }, "did not outlast", 2 * time.Second},
		"a volume is deleted": {withDrafts, structs.BackupPreparing, func(w *world) {
			w.do(&state.DeleteVolume{Volume: volumeKey("log"), Deferred: true})
		}, `"log" was deleted`, moment},
	} {
		t.Run(name, func(t *testing.T) {
			policy := backupPolicy("", vault)
			policy.Before = []workload.TaskCommand{{Command: "checkpoint"}}
			w := withDatabase(t, policy, c.driver)
			key := w.startBackup(backups.Request{Job: "app"})
			w.awaitBackupIn(key, c.phase)
			c.trouble(w)
			w.pass(c.within)
			must.ErrorContains(t, w.store.Snapshot().Backup(key).CheckGood(), c.says)
			must.False(t, w.frozen())
			w.passTakes = 0
			w.awaitBackups()
			w.checkOnlyGoodIsLeft()
			must.SliceNotEmpty(t, slices.DeleteFunc(w.eventsOf(structs.EventFailed), func(e structs.VolumeEvent) bool { return e.Step != structs.StepBackup }))
		})
	}
}

func TestNobodyIsPausedForACopierThatTheJobsPoolCannotRun(t *testing.T) {
	w := withDatabase(t, nil, withoutGroups)
	job := database(nil)
	job.ID, job.NodePool = "elsewhere", "empty"
	w.do(&state.RegisterJob{Job: job, Eval: w.eval(job.Key())})
	key := w.startBackup(backups.Request{Job: job.ID, Repository: vault})
	w.pass(moment)
	must.ErrorContains(t, w.store.Snapshot().Backup(key).CheckGood(), "outside node pool empty")
	must.MapEmpty(t, w.cuts)
}

func TestARepositoryThatFailsHoldsUpNoSnapshotsDeletion(t *testing.T) {
	w := withDatabase(t, nil, withoutGroups)
	gone := errs.Failed(errs.ReasonRepositoryMissing, "it is gone")
	w.copierFails = map[structs.CopyKind]error{structs.CopyBackup: gone, structs.CopyForget: gone}
	w.breakStep(structs.StepDelete, callFault{takes: 5 * time.Second})
	key := w.startBackup(backups.Request{Job: "app", Repository: vault})
	w.pass(20 * time.Second)
	must.True(t, w.store.Snapshot().Backup(key).Litter)
	must.MapEmpty(t, w.provider.snapshots)
	w.copierFails = nil
	w.pass(time.Minute)
	must.False(t, w.store.Snapshot().Backup(key).Litter)
}

func TestAnIdleVolumesBackupGivesWayToAJob(t *testing.T) {
	for _, driver := range []func(*world){withoutGroups, withoutSnapshots} {
		w := withDatabase(t, nil, driver)
		w.stopJob("app")
		w.passTakes = time.Hour
		w.breakStep(structs.StepSnapshot, callFault{takes: time.Second})
		key := w.startBackup(backups.Request{Volumes: []string{"db", "log"}, Repository: vault})
		w.awaitBackupIn(key, structs.BackupCutting)
		w.pass(moment / 2)
		w.run(database(nil))
		w.pass(moment)
		w.wantRunning("app", "a")
		must.ErrorContains(t, w.store.Snapshot().Backup(key).CheckGood(), `job "app"`)
	}
}

func TestAllWritersOfASharedVolumeArePaused(t *testing.T) {
	w := withTwoVolumes(t, withoutGroups, takesBackups)
	w.run(service("app", "a", uses("db", structs.MultiNodeMultiWriter), uses("log", structs.SingleNodeWriter)))
	w.run(service("other", "b", uses("db", structs.MultiNodeMultiWriter)))
	first, second := w.startBackup(backups.Request{Job: "app"}), w.startBackup(backups.Request{Job: "other"})
	w.awaitBackupIn(first, structs.BackupCutting)
	must.Len(t, 2, w.store.Snapshot().Backup(first).Pauses)
	w.awaitBackupIn(second, structs.BackupGood)
	w.awaitBackupIn(first, structs.BackupGood)

	kept := w.store.Snapshot().Backup(first).Parts[0].Snapshot.Name
	must.ErrorContains(t, w.commit(deleteOrder(kept)), "delete the backup instead")
	w.breakStep(structs.StepDeleteSnapshot, callFault{err: errInternal})
	w.provider.calls = nil
	w.do(&state.DeleteBackup{Backup: first})
	w.pass(time.Minute)
	must.NotNil(t, w.store.Snapshot().Backup(first).Cleanup)
	must.Less(t, 100, len(w.provider.calls))
	w.repairStep(structs.StepDeleteSnapshot)
	w.checkBackupsEnd()
}

func TestAScheduleRunsOnceWhateverBecomesOfLeaders(t *testing.T) {
	policy := backupPolicy("* * * * *", "")
	policy.Keep.Last, policy.MaxPause = 100, 10*time.Second
	w := withDatabase(t, policy, withoutGroups)
	for minute := range 8 {
		w.pass(w.schedule().Next.Sub(w.now) + time.Duration(minute-2)*4*time.Millisecond)
		w.newLeader()
		w.pass(10 * time.Second)
		must.Len(t, minute+1, w.backupsIn(structs.BackupGood))
	}
	must.MapLen(t, 8, w.taken)

	// An outage is made up for once, and is loud until then.
	w.depose(5*time.Minute + 20*time.Second)
	must.True(t, w.passUntil(6*time.Minute, func() bool { return w.schedule().Missed != "" }))
	w.pass(10 * time.Second)
	must.MapLen(t, 9, w.taken)
	must.Eq(t, "", w.schedule().Missed)

	// One that outlasts its turn is not overtaken.
	policy.Repository, w.passTakes = vault, 150*time.Second
	alloc := w.node("a").allocs[0]
	w.run(database(policy))
	w.pass(w.schedule().Next.Sub(w.now) + 130*time.Second)
	must.MapLen(t, 10, w.taken)
	must.StrContains(t, w.schedule().Missed, "waits for the one before")
	w.passTakes = 0
	w.pass(40 * time.Second)
	must.Len(t, 11, w.backupsIn(structs.BackupGood))
	must.True(t, alloc.running && alloc.runs == 1)

	w.stopJob("app")
	must.Nil(t, w.schedule())
	entries := len(w.log)
	w.pass(5 * time.Minute)
	must.Eq(t, entries, len(w.log))
}

func TestAFailedRunIsLoudAndTriedAgain(t *testing.T) {
	w := withDatabase(t, backupPolicy("2 0 * * *", vault))
	w.copierFails = map[structs.CopyKind]error{structs.CopyBackup: errs.Failed(errs.ReasonWrongPassword, "wrong password")}
	w.pass(4 * time.Minute)
	must.Len(t, 2, w.backupsIn(structs.BackupFailed))
	must.StrContains(t, w.schedule().Missed, "wrong password")
	w.copierFails = nil
	w.pass(5 * time.Minute)
	must.Eq(t, "", w.schedule().Missed)
	must.Eq(t, w.backupsIn(structs.BackupGood)[0].Key.ID, w.schedule().LastGood)
	must.Eq(t, startOfTime.Add(24*time.Hour+2*time.Minute), w.schedule().Next)
}

func TestRetentionRemovesOnlyWhatItMay(t *testing.T) {
	policy := backupPolicy("* * * * *", vault)
	w := withDatabase(t, policy)
	byHand := w.startBackup(backups.Request{Job: "app"})
	w.published["another cluster's"] = true
	w.pass(70 * time.Second)
	lastOfLog := w.schedule().LastGood

	job := database(policy)
	job.Groups[0].Volumes = job.Groups[0].Volumes[:1]
	w.run(job)
	w.pass(time.Minute)
	read := w.schedule().LastGood
	restore := w.restoreOrder("", "elsewhere")
	restore.Backup, restore.Repository, restore.Kind = read, vault, structs.ReplaceVerify
	w.refuse = func(cmd state.Command) bool { _, ok := cmd.(*state.AdvanceReplacement); return ok }
	w.do(restore)
	must.ErrorContains(t, w.commit(&state.DeleteBackup{Backup: structs.BackupKey{Namespace: byHand.Namespace, ID: read}}), "is being read")
	w.pass(4 * time.Minute)
	must.MapContainsKeys(t, w.published, []string{byHand.ID, "another cluster's", lastOfLog, read})
	must.MapLen(t, 6, w.published)

	// Failures push no good one out.
	w.copierFails = map[structs.CopyKind]error{structs.CopyBackup: errInternal}
	w.pass(4 * time.Minute)
	must.MapLen(t, 6, w.published)
	must.ErrorContains(t, w.commit(&state.DeleteRepository{Repository: structs.RepositoryKey{Namespace: byHand.Namespace, Name: vault}}), "names it")
}

func TestARestoredStateNeitherTakesNorDeletesBackups(t *testing.T) {
	policy := backupPolicy("* * * * *", "")
	w := withDatabase(t, policy, withoutGroups)
	w.pass(130 * time.Second)
	underWay := w.startBackup(backups.Request{Job: "app"})
	w.awaitBackupIn(underWay, structs.BackupSettling)
	saved := w.persist(w.store)
	w.pass(10 * time.Second)
	w.depose(5 * time.Minute)
	w.pass(5*time.Minute - time.Millisecond)
	w.install(saved)
	w.pass(20 * time.Second)
	must.MapLen(t, 3, w.taken)
	must.ErrorContains(t, w.store.Snapshot().Backup(underWay).CheckGood(), "state was restored")

	w.pass(4 * time.Minute)
	must.MapLen(t, 2*(3+2), w.provider.snapshots)
	w.do(&state.DeleteBackup{Backup: underWay})
	must.MapLen(t, 2*(2+2), w.provider.snapshots)
}

func TestAClockThatWasFarAheadDoesNotPutOffASchedule(t *testing.T) {
	w := withDatabase(t, backupPolicy("@daily", ""))
	must.SliceEmpty(t, backups.Astray(w.store.Snapshot(), w.now.Add(-time.Minute)))
	s := w.schedule()
	w.do(&state.AdvanceSchedule{Slot: s.Slot, Index: s.ModifyIndex, Next: s.Next.AddDate(9, 0, 0)})
	w.do(backups.Astray(w.store.Snapshot(), w.now)[0])
	must.Eq(t, s.Next, w.schedule().Next)
}

func TestALaterSnapshotDoesNotHideTheBackupInARepository(t *testing.T) {
	w := withDatabase(t, nil)
	var keys []structs.BackupKey
	for _, repository := range []string{vault, vault, ""} {
		keys = append(keys, w.startBackup(backups.Request{Volumes: []string{"db", "log"}, Repository: repository}))
		w.awaitBackupIn(keys[len(keys)-1], structs.BackupGood)
		w.pass(5 * time.Second)
	}
	must.Eq(t, keys[2], w.store.Snapshot().LastGoodBackup(volumeKey("db")).Key)
	must.Eq(t, keys[1], w.store.Snapshot().LastRepositoryBackup(volumeKey("db")).Key)
}

func TestFailedBackupsDoNotPileUp(t *testing.T) {
	w := withDatabase(t, nil, withoutSnapshots)
	for range 120 {
		w.startBackup(backups.Request{Job: "app"})
	}
	w.pass(moment)
	must.Len(t, 100, w.backupsIn(structs.BackupFailed))
	must.StrContains(t, w.backupsIn(structs.BackupFailed)[0].Error, "needs a repository")
}

func TestSchedulesOfOneMinuteTakeTurns(t *testing.T) {
	w := newWorld(t, 1, withoutGroups, takesBackups, func(w *world) { w.settings.Defaults.MaxConcurrentCalls = 8 })
	w.do(classOrder("fast", "200"))
	request := uses("data", structs.SingleNodeWriter)
	request.PerAlloc, request.Provision = true, &workload.Provision{Class: "fast", Size: gigabyte}
	job := service("app", "", request)
	job.Groups[0].Count, job.Groups[0].Backup = 20, backupPolicy("1 0 * * *", "")
	w.run(job)
	w.breakStep(structs.StepSnapshot, callFault{takes: 800 * time.Millisecond})
	w.pass(75 * time.Second)
	must.Len(t, 20, w.backupsIn(structs.BackupGood))
}

func TestBackupsOutliveTheirJobAndGoWithTheirRepositoryOrNamespace(t *testing.T) {
	w := withDatabase(t, nil)
	key := w.startBackup(backups.Request{Job: "app", Repository: vault})
	remove := &state.DeleteRepository{Repository: structs.RepositoryKey{Namespace: key.Namespace, Name: vault}}
	must.ErrorContains(t, w.commit(remove), "is in the way")
	w.awaitBackups()
	w.do(w.stopOrder("app", true))
	must.NoError(t, w.store.Snapshot().Backup(key).CheckGood())
	w.do(remove)
	must.Nil(t, w.store.Snapshot().Backup(key))
	must.True(t, w.published[key.ID])
	must.ErrorContains(t, w.commit(w.runOrder(database(backupPolicy("@daily", vault)))), "does not exist")

	// The rows of a team's failures must not pass to a later namespace of its name.
	w.do(&state.PutNamespace{Namespace: structs.Namespace{Name: "team"}})
	job := database(backupPolicy("* * * * *", ""))
	job.Namespace = "team"
	w.do(&state.RegisterJob{Job: job, Eval: w.eval(job.Key())})
	w.pass(time.Minute)
	must.StrContains(t, w.backupsIn(structs.BackupFailed)[0].Error, `"db" does not exist`)
	w.do(&state.StopJob{Job: job.Key(), Eval: w.eval(job.Key())})
	w.do(&state.DeleteNamespace{Name: "team"})
	must.SliceEmpty(t, w.backupsIn(structs.BackupFailed))
}
