package scheduler

import (
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func pluginJob(j *workload.Job, g *workload.Group) {
	j.Type = workload.JobSystem
	runsPlugin(testPlugin, structs.PluginMonolith)(j, g)
}

// withPluginJob has a system job run the plugin on a and b, and a job write a volume on a.
func withPluginJob(t *testing.T, test func(*world)) {
	inWorld(t, nil, func(w *world) {
		w.join("a", noPlugin)
		w.run("plugin", pluginJob)
		w.announcePlugin("plugin")
		w.volumes("db")
		w.run("db", writes("db"))
		w.join("b", noPlugin)
		w.work()
		w.announcePlugin("plugin")
		test(w)
	})
}

func (w *world) drainStatus(node structs.NodeID) structs.DrainStatus {
	return w.snap().Node(node).LastDrain.Status
}

func TestDrainStopsPluginsTooEarly(t *testing.T) {
	for _, deadline := range []time.Duration{0, time.Minute, -1} {
		withPluginJob(t, func(w *world) {
			w.drain("a", deadline)
			must.Eq(w.t, "b", w.nodesOf("db"))
			for _, step := range []func(){w.exit, w.unmount} {
				step()
				w.pass(time.Hour)
				must.Eq(w.t, "a b", w.nodesOf("plugin"))
			}
			w.detach()
			must.Eq(w.t, "b", w.nodesOf("plugin"))
			must.Eq(w.t, structs.DrainRunning, w.drainStatus("a"))
			w.exit()
			must.Eq(w.t, structs.DrainComplete, w.drainStatus("a"))
			must.False(w.t, w.snap().Node("a").Schedulable())
		})
	}
}

func TestAFailedPluginIsPutBackOnADrainingNodeThatNeedsIt(t *testing.T) {
	withPluginJob(t, func(w *world) {
		w.drain("a", 0)
		w.report(w.live("plugin")[0], workload.AllocFailed)
		w.pass(systemPolicy.Delay)
		must.Eq(w.t, "a b", w.nodesOf("plugin"))
		w.work()
		must.Eq(w.t, "b", w.nodesOf("plugin"))
		must.Eq(w.t, structs.DrainComplete, w.drainStatus("a"))
	})
}

func TestTheLastControllerOutstaysOtherNodesVolumes(t *testing.T) {
	withPluginJob(t, func(w *world) {
		w.drain("a", 0)
		w.drain("b", 0)
		w.exit()
		must.Eq(w.t, "a b", w.nodesOf("plugin"))
		w.work()
		must.Eq(w.t, "", w.nodesOf("plugin"))
		must.Eq(w.t, structs.DrainComplete, w.drainStatus("a"))
		must.Eq(w.t, structs.DrainComplete, w.drainStatus("b"))
	})
}

func TestDrainThatIgnoresSystemJobsEndsWithTheLastDetach(t *testing.T) {
	withPluginJob(t, func(w *world) {
		w.apply(&state.SetDrain{Node: "a", Drain: &structs.Drain{IgnoreSystemJobs: true}})
		w.exit()
		w.unmount()
		must.Eq(w.t, structs.DrainRunning, w.drainStatus("a"))
		w.detach()
		must.Eq(w.t, structs.DrainComplete, w.drainStatus("a"))
		must.Eq(w.t, "a b", w.nodesOf("plugin"))
	})
}

func TestDrainKeepsThePaceOfTheMigrateBlock(t *testing.T) {
	withDatabase(t, justA, func(w *world) {
		w.join("b")
		w.drain("a", time.Hour)
		for _, nodes := range []string{"b a a", "b b a", "b b b"} {
			w.work()
			must.Eq(w.t, nodes, w.nodesOf("pg"))
			w.pass(minHealthy)
		}
		must.Eq(w.t, structs.DrainComplete, w.drainStatus("a"))
	})
}

func TestDeadlineEndsWhatIsLeft(t *testing.T) {
	withDatabase(t, justA, func(w *world) {
		w.run("batch", ofType(workload.JobBatch))
		w.run("logs", ofType(workload.JobSystem))
		w.drain("a", time.Hour)
		w.work()
		w.pass(time.Hour - time.Second)
		must.Eq(w.t, "a a, a, a", strings.Join([]string{w.nodesOf("pg"), w.nodesOf("batch"), w.nodesOf("logs")}, ", "))

		w.pass(time.Second)
		w.work()
		must.Eq(w.t, structs.DrainComplete, w.drainStatus("a"))
		w.join("b")
		must.Eq(w.t, "b b b, b, b", strings.Join([]string{w.nodesOf("pg"), w.nodesOf("batch"), w.nodesOf("logs")}, ", "))
	})
}

func TestACanceledDrainMovesNoMore(t *testing.T) {
	withDatabase(t, justA, func(w *world) {
		w.join("b")
		w.drain("a", time.Minute)
		w.apply(&state.SetDrain{Node: "a"})
		w.work()
		w.pass(time.Hour)
		must.Eq(w.t, "b a a", w.nodesOf("pg"))
	})
}

func TestPluginCountsDrift(t *testing.T) {
	withPluginJob(t, func(w *world) {
		counts := func(controllers, ofControllers, nodes, ofNodes int) {
			w.t.Helper()
			must.Eq(w.t, structs.PluginHealth{
				ControllersHealthy: controllers, ControllersExpected: ofControllers, NodesHealthy: nodes, NodesExpected: ofNodes,
			}, PluginHealth(w.snap(), testPlugin))
		}
		counts(2, 2, 2, 2)
		w.join("c", noPlugin)
		counts(2, 3, 2, 3)
		w.drain("c", 0)
		w.work()
		counts(2, 2, 2, 2)
		w.apply(&state.MarkNodeDown{Node: "b"})
		counts(1, 1, 1, 1)

		w.submit("plugin", count(2), runsPlugin(testPlugin, structs.PluginController))
		counts(1, 2, 1, 0)
		w.submit("plugin", runsPlugin("renamed", structs.PluginController))
		w.join("a", noPlugin)
		counts(0, 0, 0, 0)
		must.NotNil(w.t, w.snap().Plugin("renamed"))

		w.stopJob("plugin", true)
		must.Nil(w.t, w.snap().Plugin("renamed"))
		must.NotNil(w.t, w.snap().Plugin(testPlugin), must.Sprint("it has a volume"))
		w.join("a")
		counts(1, 1, 1, 1)
	})
}

func TestADeadlineHoldsForAllThatIsStopping(t *testing.T) {
	inWorld(t, justA, func(w *world) {
		w.run("service")
		w.run("batch", ofType(workload.JobBatch))
		w.run("purged")
		allocs := []*workload.Allocation{w.only("service"), w.only("batch"), w.only("purged")}
		w.stopJob("purged", true)
		w.drain("a", time.Minute)
		for _, overdue := range []bool{false, true} {
			w.pass(time.Minute - time.Second)
			for _, alloc := range allocs {
				must.Eq(w.t, overdue, w.snap().Alloc(alloc.ID).Overdue, must.Sprint(alloc.JobID))
			}
		}
	})
}
