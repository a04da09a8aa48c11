package nomad_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/membership"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/state"
)

func TestARestartedServerIsNotCaughtUpBySnapshotAlone(t *testing.T) {
	t.Parallel()
	servers, dirs := durableCluster(t)
	markSomewhere(t, "in-snapshot", servers...)
	awaitMark(t, "in-snapshot", servers...)
	must.NoError(t, servers[0].Compact())
	markSomewhere(t, "in-log", servers...)
	for _, s := range servers {
		must.NoError(t, s.Crash())
	}
	first := nomadtest.Launch(t, inDir(dirs[servers[0]]), inPlaceOf(servers[0]))
	must.True(t, hasMark(first, "in-snapshot"))
	must.False(t, first.CaughtUp())

	second := nomadtest.Launch(t, inDir(dirs[servers[1]]), inPlaceOf(servers[1]))
	for _, s := range []*nomad.Server{first, second} {
		nomadtest.Await(t, "the state", s.CaughtUp)
		must.True(t, hasMark(s, "in-log"))
	}
}

func TestANewServerWaitsForWhatItHasOnlyQueued(t *testing.T) {
	t.Parallel()
	leader := nomadtest.Server(t)
	mark(t, leader, "first")
	mark(t, leader, "last")

	// Raft goes on receiving while a subscriber holds up the state.
	fresh, held := nomadtest.Launch(t, joining()), make(chan struct{})
	release := sync.OnceFunc(func() { close(held) })
	defer release()
	fresh.Cluster().Subscribe(func(*state.Changes) { <-held })
	nomadtest.Await(t, "a greeting", func() bool { return fresh.Members.Greet(leader.Addr()) == nil })
	nomadtest.Await(t, "the log", func() bool { return hasMark(fresh, "first") })

	// One that joins later gets its vote meanwhile.
	later := nomadtest.Launch(t, joining(leader))
	votes := func(s *nomad.Server) bool {
		peers, _ := leader.Members.Peers()
		return slices.ContainsFunc(peers, func(p membership.Peer) bool { return p.Voter && p.ID == s.Members.Self().ID })
	}
	nomadtest.Await(t, "a vote for the later one", func() bool { return votes(later) })
	must.False(t, fresh.CaughtUp())
	must.False(t, votes(fresh))

	release()
	nomadtest.Await(t, "a vote", func() bool { return votes(fresh) })
	must.True(t, fresh.CaughtUp() && hasMark(fresh, "last"))
}
