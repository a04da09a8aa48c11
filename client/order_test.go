package client

import (
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func (w *world) awaitPhase(id structs.AllocID, task string, phase workload.TaskPhase) {
	w.t.Helper()
	w.until(task+" to be "+string(phase), func() bool { return w.server.updates[id].Tasks[task].Phase == phase })
}

// reboot ends every run in the same way, and starts the agent on another boot.
func (w *world) reboot(exit drivers.Exit) {
	w.stopAgent()
	w.Change(func() {
		for _, run := range w.runs {
			run.endLocked(exit)
		}
		w.journal, w.server.updates = nil, map[structs.AllocID]workload.AllocUpdate{}
	})
	w.config.boot += "next"
	w.startAgent()
}

func TestAfterARebootTasksStartInTheirOrderAgain(t *testing.T) {
	for name, exit := range map[string]drivers.Exit{"power cut": {Code: -1, Lost: true}, "shutdown": {Code: 143, Signal: 15}, "clean exit": {}} {
		t.Run(name, func(t *testing.T) {
			w := start(t)
			alloc := service("one")
			addTask(alloc, "init", workload.HookPrestart, false)
			addTask(alloc, "announce", workload.HookPoststart, false)
			w.place(alloc)
			runInOrder := func() {
				w.exit("one/init", 0)
				w.exit("one/announce", 0)
				w.expect("start one/init", "exit one/init", "start one/main", "start one/announce", "exit one/announce")
				w.awaitPhase("one", "announce", workload.TaskDead)
			}
			runInOrder()
			w.reboot(exit)
			runInOrder()

			w.stopAgent()
			w.exit("one/main", 1)
			w.startAgent()
			w.awaitStatus("one", workload.AllocFailed)
			w.expect("exit one/main")
		})
	}
}

func TestAfterARebootTheMainTaskWaitsForItsSidecar(t *testing.T) {
	w := start(t)
	alloc := service("one")
	addTask(alloc, "proxy", workload.HookPrestart, true)
	w.place(alloc)
	for range 5 {
		w.expect("start one/proxy", "start one/main")
		w.awaitStatus("one", workload.AllocRunning)
		w.reboot(drivers.Exit{Code: -1, Lost: true})
	}
}

func TestARebootRepeatsNothingOfFinishedWork(t *testing.T) {
	w := start(t)
	alloc := service("one")
	alloc.Job.Type = workload.JobBatch
	addTask(alloc, "init", workload.HookPrestart, false)
	w.place(alloc)
	w.exit("one/init", 0)
	w.awaitStatus("one", workload.AllocRunning)
	w.reboot(drivers.Exit{})
	must.Zero(t, w.awaitStatus("one", workload.AllocComplete).Tasks["init"].Restarts)
	w.expect()
}

func TestADrainsDeadlineEndsDelaysAndPoststopTasks(t *testing.T) {
	w := start(t)
	alloc := service("one", "db")
	alloc.Group().ShutdownDelay = time.Hour
	addTask(alloc, "endless", workload.HookPoststop, false)
	addTask(alloc, "brief", workload.HookPoststop, false).KillTimeout = time.Hour
	w.place(alloc)
	w.awaitStatus("one", workload.AllocRunning)
	w.stop("one")
	w.tell(func() { w.server.allocs["one"].Overdue = true })
	w.awaitPhase("one", "endless", workload.TaskDead)
	w.exit("one/brief", 0)
	w.awaitClaim("one", "db", released)
	w.awaitEvent("one", "deadline of the node's drain")
}

func TestTheOrderAtALeasesEndFitsTheLongestKillTimeout(t *testing.T) {
	w := start(t)
	alloc := service("one")
	alloc.Group().StopOnClientAfter = time.Hour
	mainOf(alloc).Leader, mainOf(alloc).KillTimeout = true, 2*time.Minute
	addTask(alloc, "follower", "", false).KillTimeout = 3 * time.Minute
	addTask(alloc, "shipper", workload.HookPrestart, true)
	w.place(alloc)
	names := []string{"main", "follower", "shipper"}
	for rank, limit := range []time.Duration{2 * time.Minute, 3 * time.Minute, 3 * time.Minute} {
		order := w.run("one/" + names[rank]).spec.LeaseOrder
		must.Eq(t, drivers.StopOrder{File: w.run("one/main").spec.LeaseOrder.File, Rank: rank, Limit: limit}, order)
		w.awaitPhase("one", names[rank], workload.TaskRunning)
	}

	// The agent keeps to the order too.
	main, follower, shipper := w.run("one/main"), w.run("one/follower"), w.run("one/shipper")
	w.Change(func() {
		w.journal, w.stubborn[follower.name] = nil, true
		main.endLocked(drivers.Exit{LeaseExpired: true})
	})
	w.until("the follower's turn", func() bool { return follower.stopping })
	w.awaitEvent("one", "Sent the kill signal")
	w.Change(func() { must.False(t, shipper.stopping || slices.Contains(w.journal, "exit one/shipper")) })
	w.exit("one/follower", 0)
	w.awaitStatus("one", workload.AllocLost)
}
