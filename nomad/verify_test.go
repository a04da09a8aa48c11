package nomad_test

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/structs/errs"
)

// slowToNotice keeps Raft from deposing a leader during a test, so that only its verification can stop it.
func slowToNotice(c *nomad.Config) {
	c.ElectionTimeout, c.Autopilot.ServerStabilizationTime = time.Minute, time.Hour
}

func mustConfirmNothing(t *testing.T, leader *nomad.Server, n *bareNode) {
	t.Helper()
	_, err := n.beat(t.Context())
	mustFailWith(t, errs.Unavailable, err)
	_, err = n.sync(t.Context(), "")
	mustFailWith(t, errs.Unavailable, err)
	_, err = leader.SaveBackup(t.Context())
	mustFailWith(t, errs.Unavailable, err)
	mustFailWith(t, errs.Unavailable, leader.VerifyLeader(t.Context()))
	must.True(t, leader.Leading())
}

func TestLeaderWithoutAQuorumAcknowledgesNothing(t *testing.T) {
	t.Parallel()
	servers := nomadtest.Cluster(t, 3, slowToNotice)
	leader := nomadtest.Leader(t, servers...)
	n := registerBare(t, leader, "n", nil)
	// With these, most servers answer, though most voters do not.
	nonVoters := []*nomad.Server{nomadtest.Launch(t, slowToNotice, joining(leader)), nomadtest.Launch(t, slowToNotice, joining(leader))}
	nomadtest.Leader(t, append(nonVoters, leader)...)
	must.Len(t, 3, leader.Members.Voters())
	for _, follower := range without(servers, leader) {
		must.NoError(t, follower.Crash())
	}
	mustConfirmNothing(t, leader, n)
}

func TestLeaderBelievesOnlyItsOwnVotersInItsOwnTerm(t *testing.T) {
	t.Parallel()
	servers := nomadtest.Cluster(t, 3, slowToNotice)
	leader := nomadtest.Leader(t, servers...)
	n := registerBare(t, leader, "n", nil)
	followers := without(servers, leader)
	id := followers[0].Members.Self().ID
	for _, follower := range followers {
		must.NoError(t, follower.Crash())
	}
	var answer atomic.Pointer[wire.TermReply]
	answer.Store(&wire.TermReply{ID: id, Term: leader.Term()})
	answerTerm(t, followers[0].Addr(), &answer)
	nomadtest.Await(t, "the voter's answer to count", func() bool { return errorOf(n.beat(t.Context())) == nil })

	for _, wrong := range []wire.TermReply{{ID: id, Term: leader.Term() + 1}, {ID: "another", Term: leader.Term()}} {
		answer.Store(&wrong)
		mustConfirmNothing(t, leader, n)
	}
}

// answerTerm stands in for a server that is cut off from Raft's traffic.
func answerTerm(t *testing.T, address string, answer *atomic.Pointer[wire.TermReply]) {
	listener, err := net.Listen("tcp", address)
	must.NoError(t, err)
	server := &rpc.Server{Mux: &rpc.Mux{}, Logger: hclog.NewNullLogger()}
	wire.Term.Handle(server.Mux, func(context.Context, *wire.Empty) (*wire.TermReply, error) { return answer.Load(), nil })
	var serving sync.WaitGroup
	serving.Go(func() { server.Serve(t.Context(), listener) })
	t.Cleanup(serving.Wait)
}
