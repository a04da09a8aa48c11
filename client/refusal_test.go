package client

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

var errOtherMachine = &errs.Error{Class: errs.Conflict, Reason: errs.ReasonOtherMachine, Message: "the node is another machine"}

func (w *world) lastRegistration(what string, meets func(*wire.RegisterRequest) bool) {
	w.t.Helper()
	w.until(what, func() bool {
		all := w.server.registrations
		return len(all) > 0 && meets(all[len(all)-1])
	})
}

func TestRefusedAgentGivesUpItsMountsAndSendsNoHeartbeat(t *testing.T) {
	w := start(t)
	w.stopAgent()
	w.Change(func() { w.server.ttl = 20 * time.Millisecond })
	w.startAgent()
	w.place(service("one", "db"))
	w.awaitStatus("one", workload.AllocRunning)
	w.Change(func() { w.server.refusal, w.server.wantsRegister = errOtherMachine, true })
	w.awaitLine("NodeUnstage db", 1)
	w.lastRegistration("the agent to pass the refusal on", func(r *wire.RegisterRequest) bool { return r.Refused })
	must.ErrorContains(t, w.client.Health(), "another machine")

	var heartbeats, registrations int
	w.Change(func() { heartbeats, registrations = w.server.heartbeats, len(w.server.registrations) })
	w.until("more tries", func() bool { return len(w.server.registrations) > registrations+10 })
	w.Change(func() {
		must.LessEq(t, heartbeats+1, w.server.heartbeats)
		w.server.refusal = nil
	})
	w.until("heartbeats again", func() bool { return w.server.heartbeats > heartbeats+1 })
}

func TestAPurgedNodeStopsItsTasksAndUnmounts(t *testing.T) {
	w := start(t)
	w.stopAgent()
	w.Change(func() { w.server.ttl = 20 * time.Millisecond })
	w.startAgent()
	w.place(service("one", "db"))
	w.place(service("two"))
	w.awaitStatus("one", workload.AllocRunning)
	w.awaitStatus("two", workload.AllocRunning)
	w.Change(func() { w.server.refusal = (&structs.Revocation{Node: w.client.NodeID()}).Refusal() })
	w.awaitLine("NodeUnstage db", 1)
	w.awaitLine("exit two/main", 1)
	must.Eq(t, errs.ReasonRevoked, errs.ReasonOf(w.client.Health()))
}

func TestNodeRemembersItsDisksThroughARestart(t *testing.T) {
	w := start(t)
	w.place(service("one", "db"))
	w.awaitStatus("one", workload.AllocRunning)
	w.stop("one")
	w.awaitClaim("one", "db", released)
	w.stopAgent()
	w.startAgent()
	w.lastRegistration("the disk to be named", func(r *wire.RegisterRequest) bool {
		return len(r.Mounts) == 0 && len(r.Uses) == 1 && r.Uses[0].ExternalID == "db"
	})
}
