package scheduler

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func hourly(prohibitOverlap bool) jobOption {
	return func(j *workload.Job, _ *workload.Group) {
		j.Type, j.Periodic = workload.JobBatch, &workload.Periodic{Enabled: true, Crons: []string{"0 * * * * *"}, ProhibitOverlap: prohibitOverlap}
	}
}

func parameterized(j *workload.Job, _ *workload.Group) {
	j.Type, j.Parameterized = workload.JobBatch, &workload.Parameterized{Payload: workload.PayloadOptional, MetaRequired: []string{"table"}}
}

func upToDate(n *state.RegisterNode) {
	n.Info.Features, n.Info.Cores, n.Info.CoreMHz = []structs.Feature{structs.FeatureLaunches, structs.FeatureNetworks}, []int{0, 1, 2}, 100
}

func (w *world) children(parent string) []*workload.Job {
	return slices.Collect(w.snap().Children(jobKey(parent)))
}

func TestAPeriodicJobIsLaunchedOncePerTimeUnderAnyLeader(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", upToDate)
		w.submit("report", hourly(false))
		must.SliceEmpty(w.t, w.allocs())
		must.Eq(w.t, JobRunning, w.summary("report").Status)
		w.pass(2 * time.Hour)
		must.Len(w.t, 2, w.children("report"))
		must.Eq(w.t, "report", w.only(w.children("report")[0].ID).Bearer("task").JobID)

		w.stop()
		<-time.After(5*time.Hour + time.Minute) // on the fake clock
		w.lead()
		w.settle()
		must.Len(w.t, 3, w.children("report"))

		// With its launches collected, it still knows how far it has come.
		for _, alloc := range w.allocs() {
			w.report(alloc, workload.AllocComplete)
		}
		w.collect(Retention{})
		w.stop()
		w.lead()
		w.pass(time.Minute)
		must.SliceEmpty(w.t, w.children("report"))
		stale := &state.Plan{Job: jobKey("report"), JobIndex: w.snap().Job(jobKey("report")).ModifyIndex, Launch: &state.ScheduledLaunch{Due: time.Now().Add(-time.Hour), Eval: "again"}}
		must.Eq(w.t, errs.Stale, errs.ClassOf(w.try(stale)))

		w.stopJob("report", false)
		w.pass(2 * time.Hour)
		must.SliceEmpty(w.t, w.children("report"))
	})
}

func TestALaunchThatWouldOverlapIsSkipped(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", upToDate)
		w.submit("report", hourly(true))
		w.pass(3 * time.Hour)
		must.Len(w.t, 1, w.children("report"))
		w.report(w.allocs()[0], workload.AllocComplete)
		w.pass(time.Minute)
		must.Eq(w.t, Children{Dead: 1}, w.summary("report").Children)
		w.pass(time.Hour)
		must.Eq(w.t, Children{Dead: 1, Running: 1}, w.summary("report").Children)
	})
}

func TestADispatchIsCheckedAndMadeOncePerToken(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", upToDate)
		w.submit("export", parameterized)
		dispatch := func(id, token string, meta map[string]string) error {
			defer w.settle()
			return w.try(&state.LaunchJob{Parent: jobKey("export"), ID: "export/" + id, Dispatch: &workload.Launch{Token: token, Meta: meta}, Eval: structs.EvalID(id)})
		}
		must.ErrorContains(w.t, dispatch("bare", "", nil), `requires the meta key "table"`)
		must.ErrorContains(w.t, dispatch("more", "", map[string]string{"table": "a", "other": "b"}), `takes no meta key "other"`)
		for id, token := range map[string]string{"1": "same", "2": "same", "3": "", "4": ""} {
			must.NoError(w.t, dispatch(id, token, map[string]string{"table": "a"}))
		}
		must.Len(w.t, 3, w.allocs())
		must.ErrorContains(w.t, w.try(&state.LaunchJob{Parent: jobKey("export"), ID: "export/forced"}), "not periodic")
		w.stopJob("export", false)
		must.ErrorContains(w.t, dispatch("late", "", map[string]string{"table": "a"}), "stopped")
	})
}

func TestASysbatchJobRunsOnceOnEachNode(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", upToDate)
		w.join("b", upToDate)
		w.join("old")
		w.submit("trim", ofType(workload.JobSysbatch), func(_ *workload.Job, g *workload.Group) { g.Reschedule = workload.ReschedulePolicy{} })
		allocs := w.live("trim")
		must.Len(w.t, 2, allocs)
		w.report(allocs[0], workload.AllocComplete)
		w.report(allocs[1], workload.AllocFailed)
		w.pass(time.Hour)
		must.SliceEmpty(w.t, w.live("trim"))
		w.join("c", upToDate)
		must.Eq(w.t, "c", w.only("trim").Node)
	})
}

func TestNoCoreIsReservedTwice(t *testing.T) {
	cores := func(n int) jobOption {
		return func(_ *workload.Job, g *workload.Group) { g.Tasks[0].Resources.CPU, g.Tasks[0].Resources.Cores = 0, n }
	}
	inWorld(t, nil, func(w *world) {
		w.join("a", upToDate)
		w.run("db", cores(2))
		w.run("second", cores(2))
		w.run("small", cores(1))
		must.Eq(w.t, []int{1, 2}, w.only("db").Cores)
		must.Eq(w.t, []int{0}, w.only("small").Cores)
		w.waitsFor("second", "cores")
		w.run("db", cores(2), version("2"))
		must.Eq(w.t, []int{1, 2}, w.only("db").Cores)
		must.SliceEmpty(w.t, w.live("second"))
	})
}

func TestAGroupGoesOnlyWhereItsNetworkWorks(t *testing.T) {
	offering := func(trouble string) nodeOption {
		return func(n *state.RegisterNode) {
			n.Info.NetworkModes = map[structs.NetworkMode]string{structs.NetworkBridge: trouble}
		}
	}
	inWorld(t, nil, func(w *world) {
		w.join("a", upToDate, offering("it lacks a plugin"))
		w.submit("web", func(_ *workload.Job, g *workload.Group) { g.Network = &workload.Network{Mode: structs.NetworkBridge} })
		w.waitsFor("web", "it lacks a plugin")
		w.join("b", upToDate, offering(""))
		must.Eq(w.t, "b", w.only("web").Node)
	})
}

func TestANewNodeDoesNotRunALaunchThatIsOver(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", upToDate)
		w.submit("sweep", hourly(false), func(j *workload.Job, _ *workload.Group) { j.Type = workload.JobSysbatch })
		w.pass(time.Hour)
		w.report(w.allocs()[0], workload.AllocComplete)
		w.join("b", upToDate)
		must.Len(w.t, 1, w.allocs())
		must.Eq(w.t, JobDead, w.summary(w.children("sweep")[0].ID).Status)
	})
}

func TestATaskGetsTheFreeDevicesThatItLikesBest(t *testing.T) {
	gpus := func(n *state.RegisterNode) {
		for id, memory := range []string{"512 MiB", "16 GiB", "40 GB"} {
			n.Info.Devices = append(n.Info.Devices, structs.Device{ID: fmt.Sprint(id), Vendor: "acme", Type: "gpu", Attributes: map[string]string{"memory": memory}})
		}
	}
	atLeast := func(memory string) workload.Constraint {
		return workload.Constraint{Attribute: "${device.attr.memory}", Operator: ">=", Value: memory}
	}
	asks := func(r workload.DeviceRequest) jobOption {
		return func(_ *workload.Job, g *workload.Group) { g.Tasks[0].Resources.Devices = []workload.DeviceRequest{r} }
	}
	largest := asks(workload.DeviceRequest{Name: "gpu", Count: 1, Affinities: []workload.Affinity{{Constraint: atLeast("20 GiB"), Weight: 50}}})
	inWorld(t, nil, func(w *world) {
		w.join("a", upToDate, gpus)
		has := func(job string) []string { return w.only(job).DevicesOf(w.only(job).Group().Tasks[0].Name) }
		w.run("train", largest)
		must.Eq(w.t, []string{"2"}, has("train"))
		w.run("pair", asks(workload.DeviceRequest{Name: "acme/gpu", Count: 2, Constraints: []workload.Constraint{atLeast("2 GiB")}}))
		w.waitsFor("pair", "device acme/gpu")
		w.run("other", asks(workload.DeviceRequest{Name: "other/gpu", Count: 1}))
		w.waitsFor("other", "device other/gpu")
		w.run("train", largest, version("2"))
		must.Eq(w.t, []string{"2"}, has("train"))
		w.run("train")
		must.Eq(w.t, []string{"1", "2"}, has("pair"))
		w.run("pair")
		w.run("fussy", func(_ *workload.Job, g *workload.Group) {
			onlyFirst := []workload.Constraint{{Attribute: "${device.ids}", Operator: "set_contains", Value: "0,9"}}
			g.Tasks[0].Resources.Devices = []workload.DeviceRequest{{Name: "gpu", Count: 2}, {Name: "gpu", Count: 1, Constraints: onlyFirst}}
		})
		must.Eq(w.t, []string{"0", "1", "2"}, has("fussy"))
	})
}
