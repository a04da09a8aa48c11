package scheduler

import (
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func (w *world) collect(keep Retention) {
	w.t.Helper()
	for _, entry := range Garbage(w.snap(), time.Now(), keep) {
		w.apply(entry)
	}
}

func TestCollectionEmptiesEveryTableInTime(t *testing.T) {
	keep := Retention{Evals: time.Hour, Jobs: 4 * time.Hour, Nodes: 24 * time.Hour}
	inWorld(t, justA, func(w *world) {
		w.run("stopped")
		w.run("purged")
		w.run("batch", ofType(workload.JobBatch))
		w.stopJob("stopped", false)
		w.stopJob("purged", true)
		w.report(w.only("batch"), workload.AllocComplete)
		w.work()
		w.apply(&state.MarkNodeDown{Node: "a"})
		sizes := func(after time.Duration) []int {
			w.pass(after)
			w.collect(keep)
			s, all := w.snap(), state.Page{}
			return []int{len(slices.Collect(s.Evals(all))), len(w.allocs()), len(slices.Collect(s.Jobs(all))), len(slices.Collect(s.Nodes(all)))}
		}
		must.Eq(w.t, []int{5, 3, 2, 1}, sizes(time.Minute))
		must.Eq(w.t, []int{0, 1, 2, 1}, sizes(keep.Evals))
		must.Eq(w.t, []int{0, 0, 0, 1}, sizes(keep.Jobs))
		must.Eq(w.t, []int{0, 0, 0, 0}, sizes(keep.Nodes))
	})
}

func TestCollectionRunsNothingAgain(t *testing.T) {
	inWorld(t, justA, func(w *world) {
		w.run("batch", ofType(workload.JobBatch), count(2))
		w.run("service")
		w.report(w.live("batch")[0], workload.AllocComplete)
		w.report(w.only("service"), workload.AllocFailed)
		w.collect(Retention{})
		must.Eq(w.t, 1, w.only("batch").Index)
		must.SliceEmpty(w.t, w.live("service"))
	})
}

func TestCollectionKeepsANodeThatHasAVolume(t *testing.T) {
	inWorld(t, aAndB, func(w *world) {
		w.volumes("db")
		w.run("db", writes("db"), on("a"))
		w.apply(&state.MarkNodeDown{Node: "a"}, &state.MarkNodeDown{Node: "b"})
		w.stopJob("db", true)
		w.collect(Retention{})
		must.SliceEmpty(w.t, w.allocs())
		must.NotNil(w.t, w.snap().Node("a"))
		must.Nil(w.t, w.snap().Node("b"))
		must.Len(w.t, 1, w.claims(structs.ClaimUnpublishing))
	})
}
