package volumewatcher

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/nomad/backups"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// withGoodBackup is withDatabase, and an order to restore a backup of it. A pass over the data takes a while.
func withGoodBackup(t *testing.T, kind structs.ReplacementKind) (*world, *state.StartRestore) {
	w := withDatabase(t, nil)
	key := w.startBackup(backups.Request{Volumes: []string{"db", "log"}, Repository: vault})
	w.passUntil(time.Minute, func() bool { return w.store.Snapshot().Backup(key).Phase == structs.BackupGood })
	w.pass(5 * time.Second)
	w.passTakes = 3 * time.Second
	return w, w.restoreOf(w.store.Snapshot().Backup(key), kind)
}

func (w *world) awaitCopier(order *state.StartRestore) *structs.Copier {
	w.t.Helper()
	copier := func() *structs.Copier {
		return w.store.Snapshot().Copier((&structs.Replacement{Key: order.Key}).CopierKey())
	}
	must.True(w.t, w.passUntil(time.Minute, func() bool { return copier() != nil && copier().Phase == structs.CopierRunning }))
	return copier()
}

func (w *world) backupOf(order *state.StartRestore) *structs.Backup {
	return w.store.Snapshot().Backup(structs.BackupKey{Namespace: order.Key.Namespace, ID: order.Backup})
}

func TestAnyLeaderFinishesARestoreAndTheJobRunsUntilTheDisksAreFull(t *testing.T) {
	for _, phase := range []structs.ReplacementPhase{structs.ReplaceCreating, structs.ReplaceFilling, structs.ReplaceStopping} {
		w, order := withGoodBackup(t, structs.ReplaceRestore)
		user := w.node("a").allocs[0]
		must.NoError(t, w.commit(order))
		must.Eq(t, errs.Conflict, errs.ClassOf(w.commit(&state.DeleteBackup{Backup: w.backupOf(order).Key})))
		w.awaitPhase(order, phase)
		must.True(t, user.running)
		w.newLeader()
		for _, n := range w.nodes {
			n.crashAgent(time.Second)
		}
		parts := w.awaitPhase(order, structs.ReplaceDone).Parts
		w.pass(5 * time.Second)
		w.wantVolumes("db", parts[0].Aside, "log", parts[1].Aside)
		w.wantRunning("app", "a")
		for _, disk := range w.disksInUse() {
			must.True(t, w.filled[disk])
		}
	}
}

func TestABadDayEndsARestoreWithItsCauseAndLeavesNothing(t *testing.T) {
	for cause, harm := range map[string]func(*world, *structs.Copier){
		"a pack is damaged": func(w *world, _ *structs.Copier) {
			w.copierFails = map[structs.CopyKind]error{structs.CopyRestore: errs.Failed(errs.ReasonDamaged, "a pack is damaged")}
		},
		"is down": func(w *world, c *structs.Copier) {
			n := w.agentOf(c.Node)
			n.powerOff()
			w.after(10*time.Second, n.powerOn)
		},
		"was stopped": func(w *world, c *structs.Copier) {
			w.do(&state.StopAlloc{Alloc: c.Alloc, Eval: w.eval(c.JobKey())})
		},
	} {
		t.Run(cause, func(t *testing.T) {
			w, order := withGoodBackup(t, structs.ReplaceRestore)
			before := w.disksInUse()
			must.NoError(t, w.commit(order))
			harm(w, w.awaitCopier(order))
			must.StrContains(t, w.awaitPhase(order, structs.ReplaceFailed).Error, cause)
			w.pass(time.Minute)
			w.wantVolumes("db", "log")
			must.MapLen(t, 2, w.provider.disks)
			must.Eq(t, before, w.disksInUse())
			must.Nil(t, w.store.Snapshot().Copier((&structs.Replacement{Key: order.Key}).CopierKey()))
		})
	}
}

func TestARestoreOutlivesItsJobButNotItsVolume(t *testing.T) {
	for _, deleted := range []bool{false, true} {
		w, order := withGoodBackup(t, structs.ReplaceRestore)
		must.NoError(t, w.commit(order))
		w.awaitCopier(order)
		if w.stopJob("app"); !deleted {
			w.awaitPhase(order, structs.ReplaceDone)
			w.pass(moment)
			w.wantRunning("app")
			continue
		}
		w.do(&state.DeleteVolume{Volume: volumeKey("log")})
		must.StrContains(t, w.awaitPhase(order, structs.ReplaceFailed).Error, `volume "log" was deleted`)
		w.pass(5 * time.Second)
		w.wantVolumes("db")
		must.Nil(t, w.volume().Swap)
	}
}

func TestAVerificationTouchesNoVolumeAndIsRecorded(t *testing.T) {
	w, order := withGoodBackup(t, structs.ReplaceVerify)
	db, user := w.volume(), w.node("a").allocs[0]
	w.do(order)
	w.awaitPhase(order, structs.ReplaceDone)
	passed := w.backupOf(order)
	must.True(t, !passed.VerifiedAt.IsZero() && passed.VerifyError == "")

	order = w.restoreOf(passed, structs.ReplaceVerify)
	w.do(order)
	w.do(&state.CancelReplacement{Key: order.Key})
	must.True(t, passed == w.backupOf(order))

	w.copierFails = map[structs.CopyKind]error{structs.CopyVerify: errs.Failed(errs.ReasonDiffers, "a file differs")}
	order = w.restoreOf(passed, structs.ReplaceVerify)
	w.do(order)
	w.awaitPhase(order, structs.ReplaceFailed)
	must.Eq(t, "a file differs", w.backupOf(order).VerifyError)
	w.pass(5 * time.Second)
	w.wantVolumes("db", "log")
	must.True(t, user.running && db == w.volume())
}

func TestTheScheduleStartsAVerification(t *testing.T) {
	policy := backupPolicy("10 * * * * * *", vault)
	policy.Verify = "40 * * * * * *"
	w := withDatabase(t, policy)
	w.pass(55 * time.Second)
	good := w.backupsIn(structs.BackupGood)
	must.SliceLen(t, 1, good)
	must.True(t, !good[0].VerifiedAt.IsZero() && good[0].VerifyError == "")
	w.wantVolumes("db", "log")
}
