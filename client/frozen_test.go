package client

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/structs/workload"
)

// freeze returns the last deadline that the supervisor has accepted.
func (w *world) freeze(name string) (deadline drivers.BootTime) {
	run := w.run(name)
	w.Change(func() {
		if run.frozen, deadline = true, run.deadline; run.lease != nil {
			run.lease.Stop()
		}
	})
	return deadline
}

func TestATaskWhoseSupervisorIsFrozenIsKilledAtTheEndOfItsLease(t *testing.T) {
	w := start(t)
	w.place(leased("one", shortLease, "db"))
	w.place(leased("other", shortLease))
	run, other := w.run("one/main"), w.run("other/main")
	must.True(t, run.spec.Leased)
	w.until("a renewal", func() bool { return run.renewals > 1 })
	deadline := w.freeze("one/main")

	w.awaitLine("exit one/main", 1)
	must.GreaterEq(t, deadline.Add(run.spec.KillTimeout), drivers.Now())
	w.awaitStatus("one", workload.AllocLost)
	w.Change(func() {
		must.Eq(t, 1, w.countLocked("start one/main"))
		must.True(t, other.runningLocked())
	})
}

func TestAnAgentWithNoServerKillsAnAdoptedTaskWhoseSupervisorIsFrozen(t *testing.T) {
	w := start(t)
	w.place(leased("one", time.Hour, "db"))
	w.expect("NodeStage db", "NodePublish db", "start one/main")
	w.place(leased("other", time.Hour))
	w.expect("start other/main")
	w.stopAgent()
	w.freeze("one/main")
	w.setSilent(true)
	w.startAgent()
	w.awaitLine("NodeUnstage db", 1)
	w.Change(func() { must.Zero(t, w.countLocked("exit other/main")) })
}

func TestATaskWhoseSupervisorIsFrozenCanBeStopped(t *testing.T) {
	w := start(t)
	w.place(service("one", "db"))
	w.expect("NodeStage db", "NodePublish db", "start one/main")
	w.freeze("one/main")
	w.stop("one")
	w.expect("exit one/main", "NodeUnpublish db", "NodeUnstage db")
}

func TestALongKillTimeoutDoesNotLengthenALease(t *testing.T) {
	w := start(t)
	alloc := leased("one", time.Hour, "db")
	alloc.LeaseStopTime, mainOf(alloc).KillTimeout = workload.MaxLeaseStopTime, time.Hour
	addTask(alloc, "shipper", workload.HookPrestart, true).KillTimeout = time.Hour
	w.place(alloc)
	w.awaitStatus("one", workload.AllocRunning)
	for _, name := range []string{"one/main", "one/shipper"} {
		must.Eq(t, workload.MaxLeaseStopTime, w.run(name).spec.LeaseOrder.Limit)
		must.Eq(t, time.Hour, w.run(name).spec.KillTimeout)
	}

	// Nor does an agent that has adopted the task wait that long for a frozen supervisor.
	w.stopAgent()
	w.freeze("one/main")
	w.setSilent(true)
	w.startAgent()
	w.awaitLine("exit one/main", 1)
}
