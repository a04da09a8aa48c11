package client

import (
	"context"
	"testing"
	"time"

	"github.com/shoenig/test/must"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func TestAgentRestartKeepsTasksAndMounts(t *testing.T) {
	w := start(t)
	w.place(service("one", "db"))
	w.expect("NodeStage db", "NodePublish db", "start one/main")
	before, node := w.awaitStatus("one", workload.AllocRunning), w.client.NodeID()
	w.awaitClaim("one", "db", isMounted)

	// The plugin comes back last, and the volume's options have changed since it was mounted.
	w.stopAgent()
	w.killSocket()
	w.Change(func() {
		w.server.registrations, w.server.reports = nil, nil
		w.failing["NodeStage db"], w.failing["NodePublish db"] = status.Error(codes.AlreadyExists, ""), status.Error(codes.AlreadyExists, "")
	})
	w.startAgent()
	must.Eq(t, node, w.client.NodeID())
	w.tell(func() {})
	w.Change(func() {
		must.Eq(t, claimKey("one", "db"), w.server.registrations[0].Mounts[0].Claim)
		must.Len(t, 2, w.server.registrations[0].Plugins)
	})
	w.startSocket()
	w.expect("NodeStage db", "NodePublish db")
	w.until("the mount's report", func() bool { return len(w.server.reports) > 0 })
	w.Change(func() { must.Nil(t, w.server.reports[0].Failure) })

	w.stop("one")
	after := w.awaitStatus("one", workload.AllocComplete)
	must.Eq(t, before.Tasks["main"].StartedAt, after.Tasks["main"].StartedAt)
	must.Zero(t, after.Tasks["main"].Restarts)
	w.expect("exit one/main", "NodeUnpublish db", "NodeUnstage db")
}

func TestAgentRestartWithNoServerUnmountsAfterATaskThatEnded(t *testing.T) {
	w := start(t)
	batch := service("one", "db")
	batch.Job.Type = workload.JobBatch
	w.place(batch)
	w.expect("NodeStage db", "NodePublish db", "start one/main")
	w.stopAgent()
	w.setSilent(true)
	w.exit("one/main", 0)
	w.startAgent()
	w.expect("exit one/main", "NodeUnpublish db", "NodeUnstage db")

	// The end is remembered until the servers have heard of it, and the task does not run twice.
	w.stopAgent()
	w.startAgent()
	w.setSilent(false)
	w.awaitStatus("one", workload.AllocComplete)
	w.awaitClaim("one", "db", released)
	w.Change(func() { must.Zero(t, w.countLocked("start one/main")) })
}

func TestAgentRestartInMidMountUndoesIt(t *testing.T) {
	w := start(t)
	w.Change(func() { w.held["NodePublish db"] = true })
	w.place(service("one", "db"))
	w.expect("NodeStage db", "NodePublish db")
	w.stopAgent()
	w.until("the call to end", func() bool { return w.inFlight["db"] == 0 })
	w.Change(func() { w.stopLocked("one") })
	w.startAgent()
	w.awaitClaim("one", "db", released)
	w.expect("NodeUnpublish db", "NodeUnstage db")
}

func TestHostRebootMountsAgainBeforeTasksStart(t *testing.T) {
	w := start(t)
	w.place(service("one", "db"))
	w.place(service("plain"))
	w.awaitStatus("one", workload.AllocRunning)
	w.awaitStatus("plain", workload.AllocRunning)
	w.stopAgent()
	w.powerCut()
	w.takeJournal()

	w.setSilent(true)
	w.startAgent()
	w.expect("start plain/main")
	w.setSilent(false)
	w.expect("NodeStage db", "NodePublish db", "start one/main")
	w.until("the restart's report, which its policy of no attempts does not forbid", func() bool {
		main := w.server.updates["one"].Tasks["main"]
		return main.Phase == workload.TaskRunning && main.Restarts == 1
	})
}

func TestLostNodeReturnsAndCleansUpBeforeANewUse(t *testing.T) {
	w := start(t)
	w.place(service("old", "db"))
	w.expect("NodeStage db", "NodePublish db", "start old/main")
	w.awaitClaim("old", "db", isMounted)
	w.tell(func() {
		w.stubborn["old/main"] = true
		w.forceLocked("old")
		w.addLocked(service("new", "db"))
		w.server.changeClaims("new", ready)
	})
	w.awaitEvent("new", "an earlier mount")
	w.expect()
	w.exit("old/main", 0)
	w.expect("exit old/main", "NodeUnpublish db", "NodeUnstage db", "NodeStage db", "NodePublish db", "start new/main")
}

func TestAStaleMountOfOneShareDoesNotHoldUpAnotherWithItsID(t *testing.T) {
	w := start(t)
	w.place(service("old", "db"))
	w.awaitClaim("old", "db", isMounted)
	w.awaitStatus("old", workload.AllocRunning)
	w.tell(func() {
		w.stubborn["old/main"] = true
		w.forceLocked("old")
		w.addLocked(service("new", "music"))
		order := w.server.claims[claimKey("new", "music")]
		order.Claim.ExternalID, order.SharedID = "db", true
		w.server.changeClaims("new", ready)
	})
	w.awaitStatus("new", workload.AllocRunning)
	w.exit("old/main", 0)
}

func TestAMountThatARestoredBackupKnowsByAnotherNameIsNotConfirmedEarly(t *testing.T) {
	w := start(t)
	w.place(service("one", "db"))
	w.awaitStatus("one", workload.AllocRunning)
	w.tell(func() {
		w.failing["NodeUnpublish db"] = status.Error(codes.Internal, "busy")
		stray := structs.MountReport{Claim: claimKey("one", "older-name"), Plugin: pluginID, ExternalID: "db"}.Stray(&structs.Node{}, time.Now())
		w.forceLocked("one")
		w.server.claims[stray.Key()] = &wire.ClaimOrder{Claim: stray}
	})
	w.awaitLine("NodeUnpublish db", 2)
	w.Change(func() {
		must.MapLen(t, 1, w.server.claims)
		clear(w.failing)
	})
	w.awaitClaim("one", "older-name", released)
}

func leased(id structs.AllocID, length time.Duration, volumes ...string) *workload.Allocation {
	alloc := service(id, volumes...)
	alloc.Group().StopOnClientAfter = length
	mainOf(alloc).Restart.Attempts = 10
	return alloc
}

// shortLease can be waited out, yet leaves a slow machine three seconds for each heartbeat.
const shortLease = 4 * time.Second

func TestALeaseIsRenewedAndItsExpiryUnmountsWithNoServer(t *testing.T) {
	w := start(t)
	w.place(leased("one", shortLease, "db"))
	w.expect("NodeStage db", "NodePublish db", "start one/main")
	run := w.run("one/main")
	w.until("the lease to outlast its length", func() bool { return run.renewals > 5 })
	w.expect()

	w.setSilent(true)
	w.expect("exit one/main", "NodeUnpublish db", "NodeUnstage db")
	w.setSilent(false)
	must.StrContains(t, w.awaitStatus("one", workload.AllocLost).Description, "stop_on_client_after")
	w.awaitClaim("one", "db", released)
	w.expect()
}

func TestALeaseThatExpiredUnderADeadAgentEndsTheAllocation(t *testing.T) {
	w := start(t)
	w.place(leased("one", shortLease, "db"))
	w.expect("NodeStage db", "NodePublish db", "start one/main")
	w.stopAgent()
	w.expect("exit one/main")
	w.startAgent()
	w.awaitStatus("one", workload.AllocLost)
	w.awaitClaim("one", "db", released)
	w.Change(func() { must.Zero(t, w.countLocked("start one/main")) })
}

// The volume may have moved during the gap, and a heartbeat comes back before the news does.
func TestATaskThatWasWaitingDoesNotStartAfterAGapInTheLease(t *testing.T) {
	w := start(t)
	w.Change(func() { w.held["NodePublish db"] = true })
	w.place(leased("one", shortLease, "db"))
	w.expect("NodeStage db", "NodePublish db")
	w.awaitEvent("one", "to be mounted")
	w.setSilent(true)
	select {
	case <-w.client.allocs.find("one").Ended():
	case <-time.After(30 * time.Second):
		t.Fatal("the lease did not expire")
	}
	w.Change(func() { w.server.silent = false; clear(w.held) })
	w.awaitStatus("one", workload.AllocLost)
	w.expect("NodeUnpublish db", "NodeUnstage db")
}

func TestStopTasksLeavesNothingRunningOrMounted(t *testing.T) {
	w := start(t)
	w.place(service("one", "db"))
	w.expect("NodeStage db", "NodePublish db", "start one/main")
	run := w.run("one/main")
	must.NoError(t, w.client.StopTasks(context.Background()))
	w.place(service("late"))
	w.stopAgent()
	w.Change(func() { must.True(t, run.destroyed) })
	w.expect("exit one/main", "NodeUnpublish db", "NodeUnstage db")
}
