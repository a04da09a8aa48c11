package scheduler

import (
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
)

func TestAnUpdateThatAnotherJobsShareKeepsOutStopsNothing(t *testing.T) {
	inWorld(t, []string{"a"}, func(w *world) {
		w.volumes("db")
		w.run("first", uses("db", structs.MultiNodeMultiWriter))
		w.run("second", uses("db", structs.MultiNodeMultiWriter))
		running := w.only("first").ID

		w.submit("first", writes("db"))
		must.Eq(w.t, running, w.only("first").ID)
		w.waitsFor("first", `of job "second"`)

		w.stopJob("second", false)
		must.NotEq(w.t, running, w.only("first").ID)
	})
}
