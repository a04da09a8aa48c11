package scheduler

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func roomyWorld(t *testing.T, nodes int) *world {
	w := newWorld(t)
	for i := range nodes {
		w.write(registration(nodeID(i), func(n *state.RegisterNode) { n.Info.Total.CPU, n.Info.Total.MemoryMB = 1e9, 1e9 }))
	}
	return w
}

func (w *world) nextPlan(job string) *state.Plan {
	plan, _ := Plan(w.snap(), jobKey(job), time.Now(), [32]byte{byte(w.index), byte(w.index >> 8)})
	return plan
}

func mustFitAnEntry(t *testing.T, plan *state.Plan) {
	t.Helper()
	entry, err := state.Encode(state.Format, time.Now(), plan)
	must.NoError(t, err)
	must.Less(t, 2*maxPlanSize, len(entry))
}

func groups(n int) jobOption {
	return func(j *workload.Job, g *workload.Group) {
		for i := 1; i < n; i++ {
			twin := *g
			twin.Name = fmt.Sprint("twin", i)
			j.Groups = append(j.Groups, &twin)
		}
	}
}

func TestAJobTakesTheSameFewPassesAtAnyCount(t *testing.T) {
	for _, total := range []int{3000, 30_000} {
		w := roomyWorld(t, 2)
		w.write(w.submission("job", count(total/3), groups(3)))
		plan := w.nextPlan("job")
		must.Eq(t, total/sampleSize, len(plan.Place))
		mustFitAnEntry(t, plan)
	}
}

func TestAPassIsShortWhereEachPlacementReadsEveryNode(t *testing.T) {
	affinity := func(j *workload.Job, _ *workload.Group) {
		j.Affinities = []workload.Affinity{{Constraint: workload.Constraint{Attribute: "${node.class}", Value: "a"}, Weight: 1}}
	}
	for _, option := range []jobOption{affinity, spreadOver("${node.unique.id}")} {
		w := roomyWorld(t, 40)
		w.write(w.submission("job", count(10_000), option))
		must.Eq(t, maxPlacements, len(w.nextPlan("job").Place))
	}
}

func TestSlotsThatFindNoNodeDoNoWorkForRules(t *testing.T) {
	inUnevenZones(t, func(w *world) {
		// What a pass allocates stands for its work.
		work := func(job string, rules int) float64 {
			w.run(job, count(200), memory(1e6), writes(job, perAlloc, provision(gib)), func(j *workload.Job, g *workload.Group) {
				for i := range rules {
					spreadOver("${node.unique.id}")(j, g)
					constrained("${node.unique.id}", workload.DistinctProperty, "")(j, g)
					constrained("${meta.rack}", ">", fmt.Sprint("!", i))(j, g)
				}
			})
			w.waitsFor(job, "memory")
			return testing.AllocsPerRun(1, func() { w.nextPlan(job) })
		}
		must.Less(w.t, 200*16, work("many", 16)-work("one", 1))
	})
}

func TestLargeAllocationsShareOutOverEntries(t *testing.T) {
	w := roomyWorld(t, 8)
	w.write(w.submission("job", count(10_000), func(_ *workload.Job, g *workload.Group) {
		for i := range 48 {
			g.Ports = append(g.Ports, workload.Port{Label: fmt.Sprintf("p%0127d", i)})
		}
	}))
	mustFitAnEntry(t, w.nextPlan("job"))
}

func TestTheReasonsOfManyGroupsAndEvaluationsFitAnEntry(t *testing.T) {
	w := roomyWorld(t, 1)
	submission := w.submission("job", count(maxReasons), uses(strings.Repeat("v", 100), structs.MultiNodeReader, perAlloc), groups(100))
	w.write(submission)
	for range 30 {
		w.write(&state.Plan{Job: jobKey("job"), JobIndex: w.snap().Job(jobKey("job")).ModifyIndex, Evals: []*workload.Evaluation{w.newEval(submission.Job)}})
	}
	for plan := w.nextPlan("job"); plan != nil; plan = w.nextPlan("job") {
		mustFitAnEntry(t, plan)
		w.write(plan)
	}
	for eval := range w.snap().OpenEvals(jobKey("job")) {
		must.Eq(t, workload.EvalBlocked, eval.Status)
		must.Less(t, maxPlanSize, sizeOfUnplaced(eval.Unplaced))
	}
	w.waitsFor("job", "missing CSI Volume")
}

func TestAStoredJobWithHugePatternsKeepsWhatItRunsAndGetsNoMore(t *testing.T) {
	inWorld(t, []string{"a"}, func(w *world) {
		w.run("job", ofType(workload.JobSystem))
		running := w.only("job")
		stored := w.submission("job", ofType(workload.JobSystem))
		for i := range 256 {
			huge := fmt.Sprint("a|", i, strings.Repeat("(?:abcdefghijklmnopqrstuvwxyz){1000}", 10))
			stored.Job.Constraints = append(stored.Job.Constraints, workload.Constraint{Attribute: "${node.unique.name}", Operator: "regexp", Value: huge})
		}
		w.apply(stored)
		w.join("b")
		must.Eq(t, running.ID, w.only("job").ID)
		w.waitsFor("job", "pattern is too large")
	})
}

func TestANodeGetsNoMoreJobsThanOneMessageHolds(t *testing.T) {
	text := strings.Repeat("x", maxJobsOnNode/3)
	large := func(_ *workload.Job, g *workload.Group) {
		g.Tasks[0].Templates = []workload.Template{{Destination: "a", Text: text}}
	}
	w := roomyWorld(t, 1)
	for _, job := range []string{"a", "b", "c"} {
		submission := w.submission(job, count(2))
		large(submission.Job, submission.Job.Groups[0])
		w.write(submission)
	}
	r := newRound(w.snap(), time.Now(), [32]byte{})
	for _, job := range []string{"a", "b", "c"} {
		w.write(r.planJob(structs.JobKey{Namespace: namespace, ID: job}).plan)
	}
	must.Len(t, 2, w.live("b"))
	w.waitsFor("c", lacksRoomForJob)
	must.Nil(t, w.nextPlan("c"))
}
