package volumewatcher

import (
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// judgedVersion is one whose health the test decides.
func judgedVersion(name string, autoRevert bool) *workload.Job {
	job := writer("a")
	job.Groups[0].Tasks[0].Env = map[string]string{"VERSION": name}
	job.Groups[0].Update = workload.RollPolicy{MaxParallel: 1, HealthCheck: workload.ByHand, HealthyDeadline: time.Hour, AutoRevert: autoRevert, RevertData: true}
	return job
}

// withUpdatedDatabase has a stable version 0, whose snapshot it returns, and a version 1 that runs and is yet to be judged.
func withUpdatedDatabase(t *testing.T, autoRevert bool) (*world, *structs.Backup) {
	w := withTwoVolumes(t, withUpdates)
	w.deploy(judgedVersion("good", autoRevert))
	w.judgeHealthy()
	w.deploy(judgedVersion("bad", autoRevert))
	must.Len(t, 1, w.keptData())
	return w, w.keptData()[0]
}

func (w *world) deploy(job *workload.Job) {
	w.run(job)
	w.pass(10 * time.Second)
}

func (w *world) deployment() *workload.Deployment {
	return w.store.Snapshot().JobDeployments(jobKey("app"))[0]
}

func (w *world) keptData() []*structs.Backup {
	return slices.Collect(w.store.Snapshot().UpdateBackups(jobKey("app")))
}

func (w *world) judgeHealthy() {
	order := &state.SteerDeployment{ID: w.deployment().ID, Action: state.JudgeDeployment}
	for alloc := range w.store.Snapshot().JobAllocs(jobKey("app")) {
		if alloc.Live() {
			order.Healthy = append(order.Healthy, alloc.ID)
		}
	}
	w.do(order)
}

// failDeployment returns the reason.
func (w *world) failDeployment() string {
	id := w.deployment().ID
	w.do(&state.SteerDeployment{ID: id, Action: state.FailDeployment})
	return w.store.Snapshot().Deployment(id).Reason
}

func (w *world) revertWithoutData(version uint64) {
	w.do(&state.RevertJob{Job: jobKey("app"), Version: version, Eval: w.eval(jobKey("app"))})
	w.pass(10 * time.Second)
}

func TestAStableVersionsSnapshotOutlastsTriesOnTheDataThatFollowed(t *testing.T) {
	w, good := withUpdatedDatabase(t, false)
	w.revertWithoutData(0)
	w.deploy(judgedVersion("fix", false))
	w.wantRunning("app", "a")
	must.Eq(t, structs.BackupGood, w.store.Snapshot().Backup(good.Key).Phase)
}

func TestTheDataOfTheLastTwoStableVersionsIsKept(t *testing.T) {
	w, _ := withUpdatedDatabase(t, false)
	for _, name := range []string{"2", "3"} {
		w.judgeHealthy()
		w.deploy(judgedVersion(name, false))
	}
	var versions []uint64
	for _, b := range w.keptData() {
		versions = append(versions, b.Update.Version)
	}
	must.SliceContainsAll(t, []uint64{1, 2}, versions)
}

func TestAMemberThatWasHealthyKeepsItsWrites(t *testing.T) {
	w, good := withUpdatedDatabase(t, true)
	w.judgeHealthy()
	w.do(&state.MarkStable{Job: jobKey("app"), Version: 1})
	w.deploy(judgedVersion("fix", true))
	must.Len(t, 2, w.keptData())
	must.Eq(t, 1, w.keptData()[0].Update.Version)
	must.Eq(t, good.Key, w.keptData()[1].Key)

	disk := w.volume().ExternalID
	must.StrContains(t, w.failDeployment(), "has taken writes")
	w.pass(time.Minute)
	must.Eq(t, disk, w.volume().ExternalID)
	must.Eq(t, 2, w.deployment().JobVersion)
}

func TestNoVersionIsTakenBackByItselfWithoutItsData(t *testing.T) {
	w, good := withUpdatedDatabase(t, true)
	w.dropped[good.Key.ID] = true
	w.do(&state.DeleteBackup{Backup: good.Key})
	must.StrContains(t, w.failDeployment(), "has no snapshots of version 0")
	must.Eq(t, 1, w.deployment().JobVersion)
}

func TestASlotWhoseDataDidNotComeBackStaysEmptyUntilTheOperatorSays(t *testing.T) {
	w, _ := withUpdatedDatabase(t, true)
	w.breakStep(structs.StepCreate, callFault{takes: 5 * time.Second})
	must.StrContains(t, w.failDeployment(), "with its data")
	w.do(&state.CancelReplacement{Key: w.store.Snapshot().OpenReplacements()[0].Key})
	w.pass(10 * time.Second)
	w.deploy(judgedVersion("good", true))
	must.Eq(t, 3, w.deployment().JobVersion)
	w.wantRunning("app")

	w.revertWithoutData(0)
	w.wantRunning("app", "a")
}
