package client

import (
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
