package nomad_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/membership"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// durableCluster starts three servers on disk, and returns the folder of each.
func durableCluster(t *testing.T, options ...nomadtest.Option) ([]*nomad.Server, map[*nomad.Server]string) {
	root := t.TempDir()
	servers := nomadtest.Cluster(t, 3, append(options, func(c *nomad.Config) { c.DataDir = filepath.Join(root, c.Name) })...)
	dirs := map[*nomad.Server]string{}
	for _, s := range servers {
		dirs[s] = filepath.Join(root, s.Members.Self().Name)
	}
	return servers, dirs
}

// awaitVoters waits until the cluster is exactly these servers, at their present addresses.
func awaitVoters(t *testing.T, servers ...*nomad.Server) {
	t.Helper()
	nomadtest.Await(t, "the list of voters", func() bool {
		peers, _ := servers[0].Members.Peers()
		return len(peers) == len(servers) && !slices.ContainsFunc(servers, func(s *nomad.Server) bool {
			return !slices.ContainsFunc(peers, func(p membership.Peer) bool { return p.Voter && p.ID == s.Members.Self().ID && p.Address == s.Addr() })
		})
	})
}

func TestWritesOutliveTheLeader(t *testing.T) {
	t.Parallel()
	servers := nomadtest.Cluster(t, 3, unhurried)
	leader := nomadtest.Leader(t, servers...)
	mark(t, leader, "kept")
	rest := without(servers, leader)
	_, err := rest[0].Namespaces.Put(t.Context(), &structs.Namespace{Name: "refused"})
	mustFailWith(t, errs.Unavailable, err)

	must.NoError(t, leader.Crash())
	next := nomadtest.Leader(t, rest...)
	must.True(t, hasMark(next, "kept"))
	nomadtest.Await(t, "a failed member", func() bool {
		return slices.ContainsFunc(next.Members.List(), func(m membership.Member) bool { return !m.Alive && m.Address == leader.Addr() })
	})
}

func TestEveryServerTellsANodeOfTheNextLeader(t *testing.T) {
	t.Parallel()
	servers := nomadtest.Cluster(t, 3, nomadtest.Steady)
	leader := nomadtest.Leader(t, servers...)
	rest, told := without(servers, leader), make(chan string, 2)
	for _, s := range rest {
		link := rpc.NewLink(rpc.LinkConfig{Servers: []string{s.Addr()}})
		t.Cleanup(link.Close)
		ask := func(known string) string {
			reply, err := wire.NextLeader.Call(t.Context(), link, &wire.LeaderRequest{Node: "n", Known: known})
			if err != nil {
				return err.Error()
			}
			return reply.Address
		}
		must.Eq(t, leader.Addr(), ask(""))
		go func() { told <- ask(leader.Addr()) }()
	}
	must.NoError(t, leader.Shutdown())
	next := nomadtest.Leader(t, rest...)
	for range rest {
		must.Eq(t, next.Addr(), <-told)
	}
}

func TestNoLeaderIsSaidPlainly(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := nomadtest.Launch(t, joining()).Router.DialLeader(ctx)
	mustFailWith(t, errs.Unavailable, err)
	must.ErrorContains(t, err, "no leader")
}

func TestShutdownHandsLeadershipOver(t *testing.T) {
	t.Parallel()
	// No election would start by itself within the test's time.
	servers := nomadtest.Cluster(t, 3, func(c *nomad.Config) { c.ElectionTimeout = time.Minute })
	leader := nomadtest.Leader(t, servers...)
	must.NoError(t, leader.Shutdown())
	next := nomadtest.Leader(t, without(servers, leader)...)
	mark(t, next, "after")
	// To hand over again would leave the last server waiting out that minute.
	must.NoError(t, next.Crash())
}

func TestTunnelsReachTheLeaderAndEndWithIt(t *testing.T) {
	t.Parallel()
	servers := nomadtest.Cluster(t, 3, nomadtest.Steady)
	leader := nomadtest.Leader(t, servers...)
	follower := without(servers, leader)[0]
	link := rpc.NewLink(rpc.LinkConfig{Servers: []string{follower.Addr()}})
	defer link.Close()
	direct, err := follower.Router.DialLeader(t.Context())
	must.NoError(t, err)
	relayed, err := wire.HTTP.Dial(t.Context(), link)
	must.NoError(t, err)
	for range 2 {
		conn, err := leader.Router.Tunnels().Accept()
		must.NoError(t, err)
		_, err = io.WriteString(conn, "hi")
		must.NoError(t, err)
	}
	for _, conn := range []net.Conn{direct, relayed} {
		got := make([]byte, 2)
		_, err := io.ReadFull(conn, got)
		must.NoError(t, err)
		must.Eq(t, "hi", string(got))
	}
	must.NoError(t, leader.Crash())
	for _, conn := range []net.Conn{direct, relayed} {
		_, err := conn.Read(make([]byte, 1))
		must.Error(t, err)
		_ = conn.Close()
	}
}

func TestDeadServerGoesOnceReplaced(t *testing.T) {
	t.Parallel()
	servers := nomadtest.Cluster(t, 3)
	leader := nomadtest.Leader(t, servers...)
	mark(t, leader, "compacted")
	must.NoError(t, leader.Compact())
	dead := without(servers, leader)[0]
	must.NoError(t, dead.Crash())
	fresh := nomadtest.Launch(t, joining(leader))
	awaitVoters(t, append(without(servers, dead), fresh)...)
	awaitMark(t, "compacted", fresh)
}

func TestRemovePeer(t *testing.T) {
	t.Parallel()
	servers := nomadtest.Cluster(t, 3, unhurried)
	leader := nomadtest.Leader(t, servers...)
	other := without(servers, leader)[0]
	mustFailWith(t, errs.NotFound, leader.Members.RemovePeer("nobody"))
	mustFailWith(t, errs.Conflict, leader.Members.RemovePeer(other.Addr()))
	must.NoError(t, other.Crash())
	must.NoError(t, leader.Members.RemovePeer(other.Members.Self().ID))
	awaitVoters(t, without(servers, other)...)
}

func TestLeaderLeaves(t *testing.T) {
	t.Parallel()
	servers := nomadtest.Cluster(t, 3, nomadtest.Steady)
	leader := nomadtest.Leader(t, servers...)
	must.NoError(t, leader.Members.Leave(t.Context()))
	must.NoError(t, leader.Shutdown())
	awaitVoters(t, without(servers, leader)...)
}

func TestRecoveryFromALostQuorum(t *testing.T) {
	t.Parallel()
	servers, dirs := durableCluster(t, nomadtest.Steady)
	survivor := nomadtest.Leader(t, servers...)
	mark(t, survivor, "kept")
	for _, s := range servers {
		must.NoError(t, s.Crash())
	}
	path := filepath.Join(dirs[survivor], "raft", "peers.json")
	list := func(id string) {
		must.NoError(t, os.WriteFile(path, fmt.Appendf(nil, `[{"id": %q, "address": %q}]`, id, survivor.Addr()), 0o600))
	}
	list("mistyped")
	_, err := nomad.New(nomadtest.Config(inDir(dirs[survivor])))
	must.ErrorContains(t, err, "does not list this server")

	list(survivor.Members.Self().ID)
	recovered := nomadtest.Server(t, inDir(dirs[survivor]), joining())
	must.True(t, hasMark(recovered, "kept"))
	mark(t, recovered, "more")
	must.FileNotExists(t, path)
}
