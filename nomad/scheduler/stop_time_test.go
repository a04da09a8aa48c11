package scheduler

import (
	"fmt"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func killsAfter(timeout time.Duration) jobOption {
	return func(_ *workload.Job, g *workload.Group) { g.Tasks[0].KillTimeout = timeout }
}

func underLease(_ *workload.Job, g *workload.Group) { g.StopOnClientAfter = 10 * time.Second }

func stopsLeasesSoon(n *state.RegisterNode) {
	n.Info.Features = []structs.Feature{structs.FeatureShortLeaseStop}
}

func killLimit(limit time.Duration) nodeOption {
	return func(n *state.RegisterNode) { n.Info.MaxKillTimeout = limit }
}

// wantStopTime checks what the node is told for the job "db", and what its claim counts on.
func (w *world) wantStopTime(told, counted time.Duration) {
	w.t.Helper()
	must.Eq(w.t, told, w.only("db").LeaseStopTime)
	must.Eq(w.t, structs.Lease{After: 10 * time.Second, StopTime: counted}, w.claim("data", w.only("db")).Lease)
}

func TestALeaseGivesThreeSecondsAtMostToStop(t *testing.T) {
	for timeout, want := range map[time.Duration]time.Duration{time.Hour: 3 * time.Second, time.Second: time.Second, 0: 0} {
		inWorld(t, nil, func(w *world) {
			w.join("a", stopsLeasesSoon)
			w.volumes("data")
			w.run("db", writes("data"), underLease, killsAfter(timeout))
			w.wantStopTime(want, want)
		})
	}
}

func TestAClaimKeepsItsTermsThroughAnUpgradeAndAnUpdateInPlace(t *testing.T) {
	inWorld(t, []string{"a"}, func(w *world) {
		w.volumes("data")
		job := []jobOption{writes("data"), underLease, killsAfter(time.Minute)}
		w.run("db", job...)
		first := w.only("db")
		w.wantStopTime(0, time.Minute)

		w.join("a", stopsLeasesSoon)
		w.run("db", append(job, on("a"))...)
		must.Eq(w.t, first.ID, w.only("db").ID)
		must.NotEq(w.t, first.JobIndex, w.only("db").JobIndex)
		w.wantStopTime(0, time.Minute)

		w.run("db", append(job, version("2"))...)
		w.wantStopTime(3*time.Second, 3*time.Second)

		// An agent of the last release would restart the task with its whole kill timeout.
		w.join("a")
		w.wantStopTime(0, time.Minute)
	})
}

func TestANodeThatAllowsTheKillTimeoutIsPreferred(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		for i := range 5 * sampleSize {
			w.join(fmt.Sprint("hasty", i), killLimit(time.Minute))
		}
		w.run("first", killsAfter(time.Hour))
		must.StrHasPrefix(w.t, "hasty", w.nodesOf("first"))

		w.join("patient", killLimit(time.Hour))
		w.run("db", killsAfter(time.Hour), count(5))
		must.Eq(w.t, "patient patient patient patient patient", w.nodesOf("db"))
	})
}

func TestACutKillTimeoutIsWarnedOf(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", killLimit(2*time.Minute))
		w.join("b", killLimit(time.Minute))
		w.join("c", killLimit(time.Hour))
		warnings := func(options ...jobOption) []string { return CutKillTimeouts(w.snap(), newJob("db", options...)) }
		const start = `group "main": task "task": kill_timeout = 5m0s is cut to as little as `
		must.SliceEmpty(w.t, warnings(killsAfter(time.Minute)))
		must.SliceEmpty(w.t, warnings(killsAfter(5*time.Minute), on("c")))
		must.Eq(w.t, []string{start + "2m0s by the client's max_kill_timeout on every node that the group may run on"}, warnings(killsAfter(5*time.Minute), on("a")))
		must.Eq(w.t, []string{start + "1m0s by the client's max_kill_timeout on 2 of the nodes that the group may run on; the others are preferred"},
			warnings(killsAfter(5*time.Minute)))
	})
}
