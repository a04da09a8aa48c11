package scheduler

import (
	"fmt"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func sticky(_ *workload.Job, g *workload.Group)   { g.StickyDisk = true }
func migrates(_ *workload.Job, g *workload.Group) { g.MigrateDisk = true }
func passesDisks(n *state.RegisterNode) {
	n.Info.Features = []structs.Feature{structs.FeatureStickyDisk}
}

func diskOf(allocs ...*workload.Allocation) *workload.DiskSource {
	disk := &workload.DiskSource{Node: allocs[0].Node}
	for _, alloc := range allocs {
		disk.Allocs = append(disk.Allocs, alloc.ID)
	}
	return disk
}

func takeDisk(alloc *workload.Allocation) *state.TakeDisk {
	return &state.TakeDisk{Node: alloc.Node, Alloc: alloc.ID}
}

// withDiskOnA runs the job "db" on the only node.
func withDiskOnA(t *testing.T, option jobOption, test func(w *world, first *workload.Allocation)) {
	inWorld(t, nil, func(w *world) {
		w.join("a", passesDisks)
		w.run("db", option)
		must.Nil(w.t, w.only("db").DiskFrom)
		test(w, w.only("db"))
	})
}

func TestAStickyDiskNeedsANodeThatCanPassItOn(t *testing.T) {
	inWorld(t, aAndB, func(w *world) {
		w.submit("db", migrates)
		w.waitsFor("db", "lacks the feature sticky-disk")
	})
}

func TestAReplacementPrefersTheNodeWithItsDisk(t *testing.T) {
	withDiskOnA(t, sticky, func(w *world, first *workload.Allocation) {
		w.run("filler", memory(2000))
		for i := range 5 * sampleSize {
			w.join(fmt.Sprint("n", i), passesDisks)
		}
		w.submit("db", sticky, version("2"))
		second := w.only("db")
		must.Eq(w.t, "a", w.nodesOf("db"))
		must.Eq(w.t, diskOf(first), second.DiskFrom)
		w.exit()
		w.apply(takeDisk(second))

		w.report(second, workload.AllocFailed)
		must.Eq(w.t, []structs.AllocID{second.ID}, KeptFolders(w.snap(), "a"))
		w.pass(time.Minute)
		must.Eq(w.t, "a", w.nodesOf("db"), must.Sprint("even where it failed"))
		must.Eq(w.t, diskOf(second), w.only("db").DiskFrom)

		w.drain("a", 0)
		w.exit()
		must.NotEq(w.t, "a", w.only("db").Node)
		must.Eq(w.t, structs.DrainComplete, w.drainStatus("a"), must.Sprint("without migrate no data leaves"))
	})
}

func TestADiskPassesOverAnAllocationThatNeverTookIt(t *testing.T) {
	withDiskOnA(t, migrates, func(w *world, first *workload.Allocation) {
		w.submit("db", migrates, version("2"))
		second := w.only("db")
		w.join("b", passesDisks)
		w.submit("db", migrates, on("b"), version("3"))
		third := w.only("db")
		must.Eq(w.t, diskOf(first, second), third.DiskFrom)
		must.Eq(w.t, errs.Stale, errs.ClassOf(w.try(takeDisk(second))))

		w.submit("db", migrates, on("b"), version("4"))
		fourth := w.only("db")
		must.Eq(w.t, diskOf(first, second), fourth.DiskFrom)
		w.exit()
		must.Eq(w.t, diskOf(first, second).Allocs, KeptFolders(w.snap(), "a"))
		must.Eq(w.t, errs.NotFound, errs.ClassOf(w.try(&state.TakeDisk{Node: "a", Alloc: fourth.ID})))
		w.apply(takeDisk(fourth))
		must.SliceEmpty(w.t, KeptFolders(w.snap(), "a"))
	})
}

func TestAnAllocationThatRunsHasItsDisk(t *testing.T) {
	withDiskOnA(t, sticky, func(w *world, _ *workload.Allocation) {
		w.submit("db", sticky, version("2"))
		started := workload.TaskStates{"task": {Phase: workload.TaskRunning, StartedAt: time.Now()}}
		w.apply(&state.Report{Node: "a", Allocs: []workload.AllocUpdate{{ID: w.only("db").ID, Status: workload.AllocRunning, Tasks: started}}})
		must.Nil(w.t, w.only("db").DiskFrom)
	})
}

func TestAPurgedJobPassesNoDiskOn(t *testing.T) {
	withDiskOnA(t, sticky, func(w *world, _ *workload.Allocation) {
		w.stopJob("db", true)
		w.exit()
		w.submit("db", sticky)
		must.Nil(w.t, w.only("db").DiskFrom)
	})
}

func TestADrainWaitsForDataToLeave(t *testing.T) {
	for name, end := range map[string]func(*world){
		"it is taken":        func(w *world) { w.apply(takeDisk(w.only("db"))) },
		"the job is stopped": func(w *world) { w.stopJob("db", false) },
		"the node is down":   func(w *world) { w.apply(&state.MarkNodeDown{Node: "a"}) },
	} {
		t.Run(name, func(t *testing.T) {
			withDiskOnA(t, migrates, func(w *world, first *workload.Allocation) {
				w.drain("a", time.Minute)
				w.exit()
				w.pass(time.Hour)
				for _, entry := range Garbage(w.snap(), time.Now(), Retention{}) {
					w.apply(entry)
				}
				must.Eq(w.t, structs.DrainRunning, w.drainStatus("a"), must.Sprint("the data has nowhere to go"))

				w.join("b", passesDisks)
				must.Eq(w.t, diskOf(first), w.only("db").DiskFrom)
				must.Eq(w.t, structs.DrainRunning, w.drainStatus("a"))
				end(w)
				must.Eq(w.t, structs.DrainComplete, w.drainStatus("a"))
			})
		})
	}
}

func TestAJobWithoutMigrateLeavesAnUnreadableDiskBehind(t *testing.T) {
	withDiskOnA(t, migrates, func(w *world, first *workload.Allocation) {
		w.join("b", passesDisks)
		w.drain("a", time.Minute)
		w.exit()
		w.report(w.only("db"), workload.AllocFailed)
		w.pass(time.Hour)
		must.Eq(w.t, diskOf(first), w.only("db").DiskFrom)
		w.report(w.only("db"), workload.AllocFailed)
		must.Eq(w.t, structs.DrainRunning, w.drainStatus("a"))

		w.submit("db", sticky)
		empty := w.only("db")
		must.False(w.t, empty.Group().MigrateDisk)
		must.Eq(w.t, structs.DrainComplete, w.drainStatus("a"))

		w.apply(takeDisk(empty))
		w.submit("db", migrates)
		must.Eq(w.t, "b", w.only("db").Disk().Node)
	})
}
