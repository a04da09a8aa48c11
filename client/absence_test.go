package client

import (
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/workload"
)

func (s *fakeServer) serveAbsences(mux *rpc.Mux) {
	answer(s, mux, wire.BeginAbsence, func(r *wire.AbsenceRequest) (*wire.Empty, error) {
		s.absent = r.Identity.Run
		return nil, nil
	})
	answer(s, mux, wire.EndAbsence, func(r *wire.AbsenceRequest) (*wire.Empty, error) {
		if r.Absent == s.absent {
			s.absent, s.heartbeatsAtReturn = "", s.heartbeats
		}
		return nil, nil
	})
}

func TestAnAbsenceEndsOnlyAfterTheCutAndAHeartbeatThatFollowsIt(t *testing.T) {
	const lease = time.Hour
	w := start(t)
	alloc := service("one")
	alloc.Group().StopOnClientAfter = lease
	w.place(alloc)
	w.awaitStatus("one", workload.AllocRunning)
	run := w.run("one/main")
	must.NoError(t, w.client.TakeLeave(t.Context()))
	w.stopAgent()
	var heartbeats int
	w.Change(func() {
		must.Greater(t, drivers.Now().Add(lease), run.deadline)
		run.holdsCut, heartbeats = true, w.server.heartbeats
	})

	w.startAgent()
	w.until("the next agent's first heartbeat", func() bool { return w.server.heartbeats > heartbeats })
	w.tell(func() {})
	w.Change(func() {
		must.NotEq(t, "", w.server.absent)
		run.holdsCut, heartbeats = false, w.server.heartbeats
	})
	w.until("the absence to end", func() bool { return w.server.absent == "" })
	w.Change(func() {
		must.LessEq(t, drivers.Now().Add(lease), run.deadline)
		must.Greater(t, heartbeats, w.server.heartbeatsAtReturn)
	})
}

func TestLeaveLengthensTheLeaseOfATaskThatIsBeingLaunched(t *testing.T) {
	const lease = time.Hour
	w := start(t)
	w.Change(func() { w.holdsLaunches = true })
	alloc := service("one")
	alloc.Group().StopOnClientAfter = lease
	w.place(alloc)
	w.until("the task to start", func() bool { return slices.Contains(w.journal, "start one/main") })

	left := make(chan error, 1)
	go func() { left <- w.client.TakeLeave(t.Context()) }()
	w.until("leave to be given", func() bool { return w.server.absent != "" })
	w.tell(func() {})
	must.Zero(t, len(left), must.Sprint("the agent would have stopped in mid-launch"))
	w.Change(func() { w.holdsLaunches = false })
	must.NoError(t, <-left)
	run := w.run("one/main")
	w.Change(func() { must.Greater(t, drivers.Now().Add(lease), run.deadline) })
}
