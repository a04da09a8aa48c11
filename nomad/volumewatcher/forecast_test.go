package volumewatcher

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/forecast"
	"github.com/pannier-io/pannier/structs/workload"
)

func (w *world) forecaster() Forecaster {
	return Forecaster{Snap: w.store.Snapshot(), Conditions: w.conditions(), Timeout: downAfter}
}

func (w *world) forecast() forecast.Forecast {
	w.t.Helper()
	all := w.forecaster().Volume(volumeKey("db"))
	must.Len(w.t, 1, all)
	return all[0]
}

func TestWhatIsForecastHappens(t *testing.T) {
	const slack = 3 * time.Second // a heartbeat's interval, and the leader's rounds
	patient := func(job *workload.Job) *workload.Job { job.Groups[0].LostAfter = time.Minute; return job }
	hollow := func(w *world) { w.provider.detachIsNoFence = true }
	for name, c := range map[string]struct {
		world func(*testing.T, *workload.Job, ...func(*world)) *world
		job   *workload.Job
		with  []func(*world)
		want  forecast.Outcome
	}{
		"witnesses":             {witnessed, writer(""), nil, forecast.FoundDead},
		"none":                  {withMover, writer(""), nil, forecast.Timeout},
		"a lease":               {witnessed, leased(writer("")), []func(*world){hollow}, forecast.Lease},
		"a lease, no witnesses": {withMover, leased(writer("")), nil, forecast.Lease},
		"lost_after":            {witnessed, patient(writer("")), nil, forecast.FoundDead},
		"lost_after, and none":  {withMover, patient(writer("")), nil, forecast.Timeout},
		"no fence":              {witnessed, writer(""), []func(*world){hollow}, forecast.Operator},
	} {
		t.Run(name, func(t *testing.T) {
			w := c.world(t, c.job, c.with...)
			w.do(&state.SetEligibility{Node: "b", Eligible: true})
			f := w.forecast()
			must.Eq(t, c.want, f.Outcome)
			must.Eq(t, f.Verdict, w.forecaster().Job(w.store.Snapshot().Job(c.job.Key()))[0].Verdict)

			died := w.now
			w.node("a").powerOff()
			if w.pass(f.After + slack); c.want == forecast.Operator {
				w.pass(10 * maxWait)
				w.wantCalls()
				must.SliceEmpty(t, w.forecaster().Volume(volumeKey("db")))
				return
			}
			forced := w.eventsOf(structs.EventForced)
			must.Len(t, 1, forced)
			must.Eq(t, string(c.want), forced[0].Detail)
			must.Greater(t, f.After-slack, forced[0].At.Sub(died))
		})
	}
}

func TestAForecastSaysWhatStandsInTheWay(t *testing.T) {
	w := withVolume(t, withWitnesses())
	w.pass(2 * time.Second)
	must.Eq(t, forecast.FoundDead, w.forecast().Outcome)
	must.SliceEmpty(t, w.forecast().Hindrances)

	w.run(writer("a"))
	w.awaitVoters("a", "b", "c")
	must.Eq(t, []forecast.Hindrance{forecast.OnlyOneNode}, w.forecast().Hindrances)

	w.node("b").powerOff()
	w.lose("c")
	w.pass(time.Minute)
	must.SliceContains(t, w.forecast().Hindrances, forecast.NoController)
}

func TestAJobsForecastSetsApartTheVolumesThatDiffer(t *testing.T) {
	w := withVolume(t)
	w.do(createOrder("db[0]"))
	w.do(createOrder("db[2]"))
	job := writer("")
	job.Groups[0].Count, job.Groups[0].Volumes[0].PerAlloc = 3, true
	all := w.forecaster().Job(job)
	must.Len(t, 2, all)
	must.Eq(t, []string{"db[0]", "db[2]"}, all[0].Sources)
	must.Eq(t, []forecast.Hindrance{forecast.NoWitnesses}, all[0].Hindrances)
	must.Eq(t, []string{"db[1]"}, all[1].Sources)
	must.Eq(t, forecast.Depends, all[1].Outcome)
}
