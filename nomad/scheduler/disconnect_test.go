package scheduler

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func waitsAnHour(_ *workload.Job, g *workload.Group) { g.LostAfter = time.Hour }
func notReplaced(_ *workload.Job, g *workload.Group) { g.NoReplacement = true }

func reconciles(choice workload.Reconcile) jobOption {
	return func(_ *workload.Job, g *workload.Group) { g.Reconcile = choice }
}

func drawnTo(node string) jobOption {
	return func(_ *workload.Job, g *workload.Group) {
		g.Affinities = []workload.Affinity{{Weight: 50, Constraint: workload.Constraint{Attribute: "${node.unique.name}", Operator: "=", Value: node}}}
	}
}

// withUnknown runs the job "db" on node a, adds node b, and loses a.
func withUnknown(t *testing.T, options []jobOption, test func(w *world, original *workload.Allocation)) {
	inWorld(t, nil, func(w *world) {
		w.join("a", passesDisks)
		w.volumes("data")
		w.run("db", options...)
		original := w.only("db")
		w.join("b", passesDisks)
		w.apply(&state.MarkNodeDown{Node: "a"})
		must.Eq(w.t, workload.AllocUnknown, w.statusOf(original))
		test(w, original)
	})
}

func (w *world) statusOf(alloc *workload.Allocation) workload.ClientStatus {
	return w.snap().Alloc(alloc.ID).Status
}

func (w *world) comeBack(alloc *workload.Allocation) {
	w.t.Helper()
	w.apply(&state.MarkNodeReady{Node: alloc.Node})
	w.report(alloc, workload.AllocRunning)
}

func TestReconcileChoosesBetweenAnOriginalAndItsReplacement(t *testing.T) {
	for name, c := range map[string]struct {
		options []jobOption
		// meanwhile happens once the replacement runs.
		meanwhile func(w *world, original, replacement *workload.Allocation)
		kept      string
	}{
		"equal scores":     {kept: "a"},
		"a better score":   {options: []jobOption{drawnTo("b")}, kept: "b"},
		"keep_original":    {options: []jobOption{reconciles(workload.KeepOriginal), drawnTo("b")}, kept: "a"},
		"keep_replacement": {options: []jobOption{reconciles(workload.KeepReplacement)}, kept: "b"},
		"longest_running":  {options: []jobOption{reconciles(workload.LongestRunning), drawnTo("b")}, kept: "a"},
		"longest_running after a restart": {options: []jobOption{reconciles(workload.LongestRunning)}, kept: "b",
			meanwhile: func(w *world, original, _ *workload.Allocation) { w.report(original, workload.AllocPending) }},
		"a failed replacement": {options: []jobOption{reconciles(workload.KeepReplacement)}, kept: "a",
			meanwhile: func(w *world, _, replacement *workload.Allocation) { w.report(replacement, workload.AllocFailed) }},
		"an outdated original": {options: []jobOption{reconciles(workload.KeepOriginal)}, kept: "b",
			meanwhile: func(w *world, _, _ *workload.Allocation) {
				w.run("db", waitsAnHour, reconciles(workload.KeepOriginal), version("2"))
			}},
	} {
		t.Run(name, func(t *testing.T) {
			withUnknown(t, append(c.options, waitsAnHour), func(w *world, original *workload.Allocation) {
				w.work()
				w.pass(time.Minute)
				must.Eq(w.t, "a b", w.nodesOf("db"))
				must.True(w.t, w.summary("db").Settled)
				must.Eq(w.t, 1, w.summary("db").Groups["main"].Unknown)
				if c.meanwhile != nil {
					c.meanwhile(w, original, w.live("db")[1])
				}
				w.apply(&state.MarkNodeReady{Node: "a"})
				must.Eq(w.t, workload.AllocUnknown, w.statusOf(original), must.Sprint("nothing is decided before the node reports"))
				w.report(original, workload.AllocRunning)
				w.work()
				w.pass(2 * time.Hour)
				must.Eq(w.t, c.kept, w.nodesOf("db"))
				must.Eq(w.t, c.kept == "a", w.only("db").ID == original.ID)
				must.True(w.t, w.summary("db").Settled)
			})
		})
	}
}

func TestAnUnknownAllocationIsLostAtItsTime(t *testing.T) {
	withUnknown(t, []jobOption{waitsAnHour}, func(w *world, original *workload.Allocation) {
		w.report(original, workload.AllocRunning) // a late report is no heartbeat
		w.pass(time.Hour - time.Second)
		must.Eq(w.t, workload.AllocUnknown, w.statusOf(original))
		must.True(w.t, w.snap().Node("a").Disconnected)
		early := &state.Plan{Job: jobKey("db"), JobIndex: original.JobIndex, Expire: []structs.AllocID{original.ID}}
		must.Eq(w.t, errs.Stale, errs.ClassOf(w.try(early)))

		w.pass(time.Second)
		must.Eq(w.t, workload.AllocLost, w.statusOf(original))
		must.False(w.t, w.snap().Node("a").Disconnected)
		must.Eq(w.t, "b", w.nodesOf("db"))
	})
}

func TestWhatHasItsDataOnTheNodeIsNotReplacedWhileUnknown(t *testing.T) {
	noAttempts := func(_ *workload.Job, g *workload.Group) { g.Reschedule = workload.ReschedulePolicy{} }
	for why, option := range map[string]jobOption{`it keeps volume "data"`: writes("data"), "its sticky disk is there": sticky, "no more attempts": noAttempts} {
		withUnknown(t, []jobOption{waitsAnHour, option}, func(w *world, original *workload.Allocation) {
			w.waitsFor("db", why)
			w.pass(50 * time.Minute)
			w.comeBack(original)
			must.Eq(w.t, original.ID, w.only("db").ID)
			must.False(w.t, w.snap().Node("a").Disconnected)

			// The time starts afresh, and an update does not end it.
			w.apply(&state.MarkNodeDown{Node: "a"})
			w.submit("db", waitsAnHour, option, version("2"))
			w.pass(50 * time.Minute)
			must.Eq(w.t, original.ID, w.only("db").ID)
			w.pass(10 * time.Minute)
			must.Eq(w.t, "b", w.nodesOf("db"))
		})
	}
}

func TestOnlyAnOperatorEndsTheWaitOfWhatIsNotToBeReplaced(t *testing.T) {
	for name, end := range map[string]func(*world, *workload.Allocation){
		"alloc stop":     func(w *world, a *workload.Allocation) { w.apply(&state.StopAlloc{Alloc: a.ID, Eval: w.newEval(a.Job)}) },
		"out of service": func(w *world, _ *workload.Allocation) { w.apply(&state.SetOutOfService{Node: "a"}) },
		"purge":          func(w *world, _ *workload.Allocation) { w.apply(&state.PurgeNode{Node: "a"}) },
		"drain":          func(w *world, _ *workload.Allocation) { w.drain("a", time.Hour) },
		"another job":    func(w *world, _ *workload.Allocation) { w.submit("db") },
	} {
		t.Run(name, func(t *testing.T) {
			withUnknown(t, []jobOption{waitsAnHour, notReplaced}, func(w *world, original *workload.Allocation) {
				w.pass(100 * time.Hour)
				w.apply(&state.Collect{Nodes: []structs.NodeID{"a"}})
				must.False(w.t, w.snap().Node("a").Disconnected)
				must.Eq(w.t, original.ID, w.only("db").ID)
				w.waitsFor("db", "replace = false")
				elsewhere := registration("a", func(n *state.RegisterNode) { n.Info.Address, n.Machine.Run = "192.0.2.9", "other" })
				must.Eq(w.t, errs.ReasonOtherMachine, errs.ReasonOf(w.try(elsewhere)))

				end(w, original)
				must.Eq(w.t, workload.AllocLost, w.statusOf(original))
				must.Eq(w.t, "b", w.nodesOf("db"))
			})
		})
	}
}

func TestAnAllocationThatStillWaitsForItsVolumeIsLostWithItsNode(t *testing.T) {
	inWorld(t, []string{"a"}, func(w *world) {
		w.volumes("data")
		w.submit("db", notReplaced, writes("data"))
		first := w.only("db")
		w.apply(&state.MarkNodeDown{Node: "a"})
		must.Eq(w.t, workload.AllocLost, w.statusOf(first))
	})
}

func TestANodeThatIsDownHoldsUpNoSystemJob(t *testing.T) {
	system := ofType(workload.JobSystem)
	withUnknown(t, []jobOption{system, waitsAnHour}, func(w *world, original *workload.Allocation) {
		w.work()
		w.run("db", system, waitsAnHour, version("2"))
		must.Eq(w.t, " 2", w.versionsOf("db"))
		must.True(w.t, w.summary("db").Settled)
		w.comeBack(original)
		must.Eq(w.t, "2 2", w.versionsOf("db"))
	})
}

func TestAShutdownMovesWhatCanMoveAndIsUndoneByTheNextAgent(t *testing.T) {
	inWorld(t, nil, func(w *world) {
		run := func(name string) nodeOption { return func(n *state.RegisterNode) { n.Machine.Run = name } }
		w.join("a", passesDisks, run("1"))
		w.volumes("data", "pinned")
		w.run("db", writes("data"), waitsAnHour)
		w.run("web")
		w.run("pinned", writes("pinned"), notReplaced)
		w.run("cache", sticky)
		w.run("agent", ofType(workload.JobSystem), on("a"))
		w.join("b", passesDisks)

		must.Eq(w.t, errs.Stale, errs.ClassOf(w.try(&state.BeginShutdown{Node: "a", Run: "0"})))
		w.apply(&state.BeginShutdown{Node: "a", Run: "1"})
		w.work()
		for job, node := range map[string]string{"db": "b", "web": "b", "pinned": "a", "cache": "a", "agent": "a"} {
			must.Eq(w.t, node, w.nodesOf(job), must.Sprint(job))
		}
		must.Nil(w.t, w.snap().Node("a").Drain)
		w.join("a", passesDisks, run("1"))
		must.False(w.t, w.snap().Node("a").Schedulable())
		w.join("a", passesDisks, run("2"))
		must.True(w.t, w.snap().Node("a").Schedulable())

		// What an operator has closed stays closed.
		w.drain("a", 0)
		w.apply(&state.BeginShutdown{Node: "a", Run: "2"})
		w.join("a", passesDisks, run("3"))
		must.False(w.t, w.snap().Node("a").Schedulable())
	})
}
