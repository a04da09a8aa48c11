package scheduler

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func updates(edit func(*workload.RollPolicy)) jobOption {
	return func(_ *workload.Job, g *workload.Group) { edit(&g.Update) }
}

var autoRevert = updates(func(p *workload.RollPolicy) { p.AutoRevert = true })

func canaries(n int) jobOption { return updates(func(p *workload.RollPolicy) { p.Canary = n }) }

// inPreparingWorld has two nodes that prepare a new version beside the old.
func inPreparingWorld(t *testing.T, test func(*world)) {
	inWorld(t, nil, func(w *world) {
		for _, name := range []string{"a", "b"} {
			w.join(name, func(n *state.RegisterNode) { n.Info.Features = []structs.Feature{structs.FeatureStandby} })
		}
		w.volumes("db")
		test(w)
	})
}

func (w *world) deployment(job string) *workload.Deployment {
	return w.snap().JobDeployments(jobKey(job))[0]
}

func (w *world) steer(job string, action state.DeploymentAction) {
	w.t.Helper()
	w.apply(&state.SteerDeployment{ID: w.deployment(job).ID, Action: action})
}

func (w *world) liveOne(job string, is func(*workload.Allocation) bool) *workload.Allocation {
	w.t.Helper()
	found := slices.DeleteFunc(w.live(job), func(a *workload.Allocation) bool { return !is(a) })
	must.Len(w.t, 1, found, must.Sprint(w.summary(job).Waiting))
	return found[0]
}

func isStandby(a *workload.Allocation) bool { return a.Standby }
func isCanary(a *workload.Allocation) bool  { return a.Canary }

func (w *world) prepare(standby *workload.Allocation) {
	w.t.Helper()
	w.apply(&state.Report{Node: standby.Node, Allocs: []workload.AllocUpdate{{ID: standby.ID, Status: workload.AllocPending, Prepared: true}}})
}

func TestTheOldWriterStopsOnlyOnceItsSuccessorIsPrepared(t *testing.T) {
	inPreparingWorld(t, func(w *world) {
		w.run("db", writes("db"), version("1"))
		old := w.only("db")
		must.True(w.t, w.deployment("db").Stable)

		w.submit("db", writes("db"), version("2"))
		w.pass(time.Minute)
		standby := w.liveOne("db", isStandby)
		must.True(w.t, w.snap().Alloc(old.ID).Live())
		must.Nil(w.t, w.claim("db", standby))
		must.Zero(w.t, w.refusals)

		w.prepare(standby)
		must.Eq(w.t, standby.ID, w.only("db").ID)
		w.work()
		must.Eq(w.t, workload.DeploymentRunning, w.deployment("db").Status)
		w.pass(minHealthy)
		must.Eq(w.t, workload.DeploymentSuccessful, w.deployment("db").Status)
	})
}

func TestAVersionThatCannotBePreparedStopsNothing(t *testing.T) {
	inPreparingWorld(t, func(w *world) {
		w.run("db", writes("db"), version("1"))
		old := w.only("db")
		w.submit("db", writes("db"), version("typo"))
		for range 30 {
			if i := slices.IndexFunc(w.live("db"), isStandby); i >= 0 {
				w.report(w.live("db")[i], workload.AllocFailed)
			}
			w.pass(time.Minute)
		}
		must.Eq(w.t, old.ID, w.only("db").ID)
		must.Eq(w.t, workload.DeploymentFailed, w.deployment("db").Status)
		must.StrContains(w.t, w.deployment("db").Reason, "could not be prepared")

		// Nor does a drain put the database on that version.
		w.drain(string(old.Node), time.Hour)
		w.work()
		must.NotEq(w.t, old.Node, w.only("db").Node)
		must.Eq(w.t, "1", w.versionsOf("db"))
	})
}

func TestAFailedVersionIsTakenBack(t *testing.T) {
	inWorld(t, three, func(w *world) {
		w.run("web", count(2), autoRevert, version("1"))
		w.submit("web", count(2), autoRevert, version("2"))
		w.work()
		failed := w.deployment("web")
		w.report(w.liveOne("web", func(a *workload.Allocation) bool { return a.Job.Version == 1 }), workload.AllocFailed)
		must.StrContains(w.t, w.snap().Deployment(failed.ID).Reason, "rolling back to job version 0")
		w.work()
		w.pass(minHealthy)
		must.Eq(w.t, "1 1", w.versionsOf("web"))
		must.Eq(w.t, 2, w.snap().Job(jobKey("web")).Version)
		must.Eq(w.t, workload.DeploymentSuccessful, w.deployment("web").Status)
	})
}

func TestAPausedDeploymentReplacesNoMore(t *testing.T) {
	inWorld(t, three, func(w *world) {
		w.run("web", count(2), version("1"))
		w.submit("web", count(2), version("2"))
		w.steer("web", state.PauseDeployment)
		w.work()
		w.pass(time.Hour)
		must.SliceContainsAll(w.t, []string{"1", "2"}, strings.Fields(w.versionsOf("web")))
		must.Eq(w.t, workload.DeploymentPaused, w.deployment("web").Status)
		w.steer("web", state.ResumeDeployment)
		must.Eq(w.t, "2 2", w.versionsOf("web"))
	})
}

func TestACanaryRunsBesideTheOldVersionUntilItIsPromoted(t *testing.T) {
	inWorld(t, three, func(w *world) {
		w.run("web", count(2), canaries(1), version("1"))
		w.submit("web", count(2), canaries(1), version("2"))
		canary := w.liveOne("web", isCanary)
		must.Error(w.t, w.try(&state.SteerDeployment{ID: w.deployment("web").ID, Action: state.PromoteDeployment}), must.Sprint("it is not healthy yet"))
		w.work()
		w.pass(time.Hour)
		must.SliceContainsAll(w.t, []string{"1", "1", "2"}, strings.Fields(w.versionsOf("web")))
		must.Eq(w.t, workload.DeploymentRunning, w.deployment("web").Status)

		w.steer("web", state.PromoteDeployment)
		w.work()
		w.pass(minHealthy)
		must.Eq(w.t, "2 2", w.versionsOf("web"))
		must.True(w.t, w.snap().Alloc(canary.ID).Live())
		must.Eq(w.t, workload.DeploymentSuccessful, w.deployment("web").Status)
	})
}

func TestHealthyCanariesPromoteThemselvesIfAsked(t *testing.T) {
	inWorld(t, three, func(w *world) {
		promotes := updates(func(p *workload.RollPolicy) { p.Canary, p.AutoPromote = 2, true })
		w.run("web", count(2), promotes, version("1"))
		w.run("web", count(2), promotes, version("2"))
		must.Eq(w.t, "2 2", w.versionsOf("web"))
		must.Eq(w.t, workload.DeploymentSuccessful, w.deployment("web").Status)
	})
}

func TestACanaryThatNeedsItsPredecessorsVolumeIsRefused(t *testing.T) {
	must.ErrorContains(t, newJob("db", writes("db"), canaries(1)).Validate(), `"db"`)
	must.NoError(t, newJob("web", uses("shared", structs.MultiNodeMultiWriter), canaries(1)).Validate())
}

func TestRevertDataIsRefusedForADriverWithoutSnapshots(t *testing.T) {
	inPreparingWorld(t, func(w *world) {
		job := newJob("db", writes("db"), updates(func(p *workload.RollPolicy) { p.RevertData = true }))
		must.ErrorContains(w.t, w.snap().CheckRevertData(job), "snapshot")
	})
}

func TestAPreviewNamesWhatStopsAndWhatIsLeftBehind(t *testing.T) {
	inPreparingWorld(t, func(w *world) {
		w.run("db", writes("db"), version("1"))
		preview := func(options ...jobOption) Preview {
			return PreviewJob(w.snap(), newJob("db", options...), time.Now(), [32]byte{})
		}
		same := preview(writes("db"), version("1"))
		must.Eq(w.t, GroupChanges{Ignore: 1}, *same.Groups["main"])
		must.SliceEmpty(w.t, same.Stops)
		must.SliceEmpty(w.t, same.Volumes)

		without := preview(version("2"))
		must.Eq(w.t, GroupChanges{Replace: 1}, *without.Groups["main"])
		must.Eq(w.t, w.only("db").ID, without.Stops[0].Alloc.ID)
		must.Len(w.t, 1, without.Volumes)
		must.Eq(w.t, VolumeLeftBehind, without.Volumes[0].Fate)
	})
}

func TestATaskThatIsUnhealthyStillWaitsForItsSuccessor(t *testing.T) {
	inPreparingWorld(t, func(w *world) {
		byHand := updates(func(p *workload.RollPolicy) { p.HealthCheck = workload.ByHand })
		w.run("db", byHand, version("1"))
		old := w.only("db")
		w.apply(&state.SteerDeployment{ID: w.deployment("db").ID, Action: state.JudgeDeployment, Unhealthy: []structs.AllocID{old.ID}})
		w.submit("db", version("2"))
		must.True(w.t, w.snap().Alloc(old.ID).Live())
		must.Zero(w.t, w.refusals)
		w.prepare(w.liveOne("db", isStandby))
		must.Eq(w.t, "2", w.versionsOf("db"))
	})
}

func TestADrainDoesNotStartAVersionThatIsYetToBePrepared(t *testing.T) {
	inPreparingWorld(t, func(w *world) {
		w.run("db", writes("db"), version("1"))
		old := w.only("db")
		w.submit("db", writes("db"), version("2"))
		w.drain(string(old.Node), time.Hour)
		moved := w.liveOne("db", func(a *workload.Allocation) bool { return !a.Standby })
		must.NotEq(w.t, old.Node, moved.Node)
		must.Eq(w.t, 0, moved.Job.Version)
	})
}

func TestScalingDoesNotRollOutAVersionThatIsHeldUp(t *testing.T) {
	for _, action := range []state.DeploymentAction{state.PauseDeployment, state.FailDeployment} {
		inWorld(t, three, func(w *world) {
			w.run("web", count(3), version("1"))
			w.submit("web", count(3), version("2"))
			w.steer("web", action)
			job := w.snap().Job(jobKey("web"))
			must.ErrorContains(w.t, w.try(&state.ScaleJob{Job: job.Key(), JobIndex: job.ModifyIndex, Group: "main", Count: 4, Eval: w.newEval(job)}), "held up")
		})
	}
}

func TestNewSlotsWaitForThePromotion(t *testing.T) {
	inWorld(t, three, func(w *world) {
		w.run("web", canaries(1), version("1"))
		w.run("web", count(3), canaries(1), version("2"))
		must.SliceContainsAll(w.t, []string{"1", "2"}, strings.Fields(w.versionsOf("web")))
		w.steer("web", state.PromoteDeployment)
		must.Eq(w.t, "2 2 2", w.versionsOf("web"))
	})
}
