package scheduler

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func database(v string) jobOption {
	return func(j *workload.Job, g *workload.Group) {
		for _, option := range []jobOption{count(3), writes("pg", perAlloc), version(v)} {
			option(j, g)
		}
	}
}

func withDatabase(t *testing.T, nodes []string, test func(*world)) {
	inWorld(t, nodes, func(w *world) {
		w.volumes("pg[0]", "pg[1]", "pg[2]")
		w.run("pg", database("1"))
		test(w)
	})
}

func TestRollReplacesOneMemberAtATime(t *testing.T) {
	withDatabase(t, three, func(w *world) {
		homes := w.nodesOf("pg")
		w.submit("pg", database("2"))
		for _, versions := range []string{"2 1 1", "2 2 1", "2 2 2"} {
			must.False(w.t, w.summary("pg").Settled)
			w.work()
			w.pass(minHealthy - time.Second)
			must.Eq(w.t, versions, w.versionsOf("pg"))
			w.pass(time.Second)
		}
		must.Eq(w.t, homes, w.nodesOf("pg"))
		must.True(w.t, w.claim("pg[2]", w.live("pg")[2]).Ready)
		must.True(w.t, w.summary("pg").Settled)
	})
}

func TestRollStopsAtAnUnhealthyMemberUntilTheJobIsCorrected(t *testing.T) {
	for name, trouble := range map[string]func(*world){
		"it never starts": func(*world) {},
		"it fails":        func(w *world) { w.work(); w.report(w.live("pg")[0], workload.AllocFailed) },
		"it waits to be restarted": func(w *world) {
			w.work()
			alloc := w.live("pg")[0]
			tasks := map[string]workload.TaskState{"task": {Phase: workload.TaskPending, Restarts: 1}}
			w.apply(&state.Report{Node: alloc.Node, Allocs: []workload.AllocUpdate{{ID: alloc.ID, Status: workload.AllocRunning, Tasks: tasks}}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			withDatabase(t, three, func(w *world) {
				w.submit("pg", database("bad"))
				trouble(w)
				w.pass(time.Hour)
				must.Eq(w.t, "bad 1 1", w.versionsOf("pg"))
				must.StrContains(w.t, w.summary("pg").Halted, "pg.main[0]")

				w.submit("pg", database("3"))
				for _, versions := range []string{"3 1 1", "3 3 1", "3 3 3"} {
					must.Eq(w.t, versions, w.versionsOf("pg"))
					w.work()
					w.pass(minHealthy)
				}
			})
		})
	}
}

func TestRollWaitsForAMemberThatRestartsAfterItWasHealthy(t *testing.T) {
	withDatabase(t, three, func(w *world) {
		w.submit("pg", database("2"))
		w.work()
		w.pass(minHealthy)
		w.work()
		first := w.live("pg")[0]
		for restarts := range uint64(3) {
			w.pass(minHealthy - time.Second)
			must.Eq(w.t, "2 2 1", w.versionsOf("pg"))
			tasks := map[string]workload.TaskState{"task": {Phase: workload.TaskRunning, Restarts: restarts + 1}}
			w.apply(&state.Report{Node: first.Node, Allocs: []workload.AllocUpdate{{ID: first.ID, Status: workload.AllocRunning, Tasks: tasks}}})
		}
		w.pass(minHealthy)
		must.Eq(w.t, "2 2 2", w.versionsOf("pg"))
	})
}

func TestRollCarriesOnUnderANewLeader(t *testing.T) {
	withDatabase(t, three, func(w *world) {
		w.submit("pg", database("2"))
		w.work()
		w.stop()
		w.lead()
		w.pass(minHealthy)
		must.Eq(w.t, "2 2 1", w.versionsOf("pg"))
	})
}

func TestAChangeThatNeedsNoRestartMakesNone(t *testing.T) {
	withDatabase(t, three, func(w *world) {
		before := w.live("pg")
		w.submit("pg", database("1"), constrained("${node.datacenter}", "=", "dc1"), func(_ *workload.Job, g *workload.Group) { g.Update.MaxParallel = 2 })
		for i, alloc := range w.live("pg") {
			must.Eq(w.t, before[i].ID, alloc.ID)
			must.Eq(w.t, 1, alloc.Job.Version)
		}
		must.True(w.t, w.summary("pg").Settled)
	})
}

func TestANewConstraintMovesOnlyThoseThatBreakIt(t *testing.T) {
	withDatabase(t, three, func(w *world) {
		w.submit("pg", database("1"), constrained("${node.unique.name}", "!=", "a"))
		must.StrNotContains(w.t, w.nodesOf("pg"), "a")
		must.Len(w.t, 4, w.allocs())
	})
}

func TestAnUpdateWithNowhereToGoStopsNothing(t *testing.T) {
	withDatabase(t, three, func(w *world) {
		w.submit("pg", database("2"), memory(1<<20))
		must.Eq(w.t, "1 1 1", w.versionsOf("pg"))
		w.waitsFor("pg", "memory")
	})
}

func TestANewAccessModeReplacesAllThatShareTheVolume(t *testing.T) {
	inWorld(t, aAndB, func(w *world) {
		w.volumes("shared")
		w.run("app", count(2), uses("shared", structs.MultiNodeReader))
		w.run("app", count(2), uses("shared", structs.MultiNodeMultiWriter))
		must.Eq(w.t, 2, w.summary("app").Groups["main"].Healthy)
	})
}

func TestPluginRollWaitsForThePluginToAnswer(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		w.join("a", noPlugin)
		w.join("b", noPlugin)
		w.run("plugin", pluginJob, version("1"))
		w.announcePlugin("plugin")
		w.run("plugin", pluginJob, version("2"))
		must.Eq(w.t, "2 1", w.versionsOf("plugin"))
		w.announcePlugin("plugin")
		must.Eq(w.t, "2 2", w.versionsOf("plugin"))
	})
}

func TestFailuresAreRescheduledWithGrowingDelays(t *testing.T) {
	for function, seconds := range map[workload.DelayFunction][]time.Duration{
		workload.DelayConstant:    {10, 10, 10},
		workload.DelayExponential: {10, 20, 40, 60, 60, 60, 60},
		workload.DelayFibonacci:   {10, 10, 20, 30, 50, 60, 60},
	} {
		inWorld(t, aAndB, func(w *world) {
			w.submit("job", func(_ *workload.Job, g *workload.Group) {
				g.Reschedule = workload.ReschedulePolicy{Unlimited: true, Delay: 10 * time.Second, MaxDelay: time.Minute, DelayFunction: function}
			})
			for _, delay := range seconds {
				failed := w.only("job")
				w.report(failed, workload.AllocFailed)
				w.pass(delay*time.Second - time.Millisecond)
				w.waitsFor("job", "is replaced at")
				w.pass(time.Millisecond)
				must.NotEq(w.t, failed.Node, w.only("job").Node)
				must.LessEq(w.t, keptReschedules, len(w.only("job").Reschedules))
			}
		})
	}
}

func TestBatchWorkRunsOnceAndUsesUpItsAttempts(t *testing.T) {
	inWorld(t, aAndB, func(w *world) {
		once := func(_ *workload.Job, g *workload.Group) {
			g.Reschedule = workload.ReschedulePolicy{Attempts: 1, Interval: 24 * time.Hour, Delay: time.Second, DelayFunction: workload.DelayConstant}
		}
		w.run("batch", ofType(workload.JobBatch), count(2), once)
		w.report(w.live("batch")[0], workload.AllocComplete)
		w.report(w.only("batch"), workload.AllocFailed)
		w.pass(time.Second)
		w.report(w.only("batch"), workload.AllocFailed)
		w.pass(48 * time.Hour)
		must.SliceEmpty(w.t, w.live("batch"))
		must.Eq(w.t, JobDead, w.summary("batch").Status)
		must.StrContains(w.t, w.summary("batch").Halted, "no more attempts")

		again := w.submission("batch", ofType(workload.JobBatch), count(2), once)
		again.Retry = GivenUp(w.snap(), w.snap().Job(jobKey("batch")))
		w.apply(again)
		must.Eq(w.t, 1, w.only("batch").Index)
		w.report(w.only("batch"), workload.AllocFailed)
		must.SliceEmpty(w.t, GivenUp(w.snap(), w.snap().Job(jobKey("batch"))))
		w.pass(time.Second)
		w.report(w.only("batch"), workload.AllocFailed)
		must.Eq(w.t, JobDead, w.summary("batch").Status)

		w.submit("batch", ofType(workload.JobBatch), count(2), once, version("2"))
		must.Eq(w.t, "2 2", w.versionsOf("batch"))
	})
}

func TestALostAllocationIsReplacedAtOnceAndWaitsOnItsClaim(t *testing.T) {
	inWorld(t, justA, func(w *world) {
		w.volumes("db")
		w.run("db", writes("db"))
		w.join("b")
		w.apply(&state.MarkNodeDown{Node: "a", LastHeard: time.Now()})
		must.Eq(w.t, "b", w.nodesOf("db"))
		must.Eq(w.t, structs.ClaimWaiting, w.claim("db", w.only("db")).State)
		must.SliceEmpty(w.t, w.only("db").Reschedules)
	})
}
