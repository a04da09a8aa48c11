package scheduler

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func nodeID(i int) string { return uuid.NewSHA1(uuid.Nil, fmt.Append(nil, i)).String() }

func crowdedWorld(b *testing.B, nodes, volumes int) *world {
	w := newWorld(b)
	for i := range nodes {
		w.write(registration(nodeID(i), func(n *state.RegisterNode) { n.Info.Total.CPU, n.Info.Total.MemoryMB = 1e6, 1e6 }))
	}
	for i := range volumes {
		w.write(registerVolume(fmt.Sprint("v", i)))
	}
	return w
}

// placeAll does the runner's work by hand.
func (w *world) placeAll(job string) {
	for {
		plan, _ := Plan(w.snap(), jobKey(job), time.Now(), [32]byte{byte(w.index), byte(w.index >> 8), byte(w.index >> 16)})
		if plan == nil {
			return
		}
		w.write(plan)
	}
}

func TestPlanningCostsNoMoreAfterManyReplacements(t *testing.T) {
	w := newWorld(t)
	w.write(registration("a"), w.submission("job"))
	w.placeAll("job")
	plan := func() { Plan(w.snap(), jobKey("job"), time.Now(), [32]byte{}) }
	replace := func() {
		old := w.only("job")
		w.write(&state.StopAlloc{Alloc: old.ID, Eval: w.newEval(old.Job)})
		w.placeAll("job")
		w.write(&state.Report{Node: "a", Allocs: []workload.AllocUpdate{{ID: old.ID, Status: workload.AllocComplete}}})
		w.placeAll("job")
	}
	replace()
	fresh := testing.AllocsPerRun(5, plan)
	for range 100 {
		replace()
	}
	must.LessEq(t, fresh+2, testing.AllocsPerRun(5, plan))
}

func BenchmarkPlace(b *testing.B) {
	for _, size := range []struct{ nodes, volumes, readers int }{{10, 1000, 0}, {10, 100000, 0}, {2000, 1000, 0}, {10, 1000, 1000}} {
		b.Run(fmt.Sprintf("%+v", size), func(b *testing.B) {
			w := crowdedWorld(b, size.nodes, size.volumes)
			w.write(w.submission("readers", count(size.readers), uses("v0", structs.MultiNodeReader)))
			w.placeAll("readers")
			w.write(w.submission("job", uses("v0", structs.MultiNodeReader)))
			for b.Loop() {
				plan, _ := Plan(w.snap(), jobKey("job"), time.Now(), [32]byte{})
				must.Len(b, 1, plan.Place)
			}
		})
	}
}

func BenchmarkDrainOf32Jobs(b *testing.B) {
	w := crowdedWorld(b, 1, 32)
	for i := range 32 {
		w.write(w.submission(fmt.Sprint("job", i), writes(fmt.Sprint("v", i))))
		w.placeAll(fmt.Sprint("job", i))
	}
	for i := range 2000 {
		w.write(registration(nodeID(i + 1)))
	}
	w.write(&state.SetDrain{Node: structs.NodeID(nodeID(0)), Drain: &structs.Drain{}})
	for b.Loop() {
		r := newRound(w.snap(), time.Now(), [32]byte{})
		for i := range 32 {
			must.Len(b, 1, r.planJob(jobKey(fmt.Sprint("job", i))).plan.Place)
		}
	}
}
