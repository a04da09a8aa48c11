package membership

import (
	"io"
	"net"
	"testing"

	"github.com/hashicorp/raft"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
)

func greetingOf(id, sees string, peers ...string) *wire.Greeting {
	g := &wire.Greeting{ID: id, Address: id + ":4647", BootstrapExpect: 3, Peers: peers, Sees: map[string]string{}}
	for _, other := range sees {
		g.Sees[string(other)] = string(other) + ":4647"
	}
	return g
}

func with(g *wire.Greeting, edit func(*wire.Greeting)) *wire.Greeting {
	edit(g)
	return g
}

func ofCluster(id string, g *wire.Greeting) *wire.Greeting {
	return with(g, func(g *wire.Greeting) { g.Cluster = id })
}

func membersOf(greetings ...*wire.Greeting) (all []member) {
	for _, g := range greetings {
		all = append(all, member{Greeting: *g})
	}
	return all
}

func TestOnlyOneServerFoundsACluster(t *testing.T) {
	awaiting := func(g *wire.Greeting) { g.Awaits = []string{"x:4647"} }
	for name, c := range map[string]struct {
		all  []*wire.Greeting
		want int
	}{
		"all agree":          {[]*wire.Greeting{greetingOf("a", "abc"), greetingOf("b", "abc"), greetingOf("c", "abc")}, 3},
		"not the lowest":     {[]*wire.Greeting{greetingOf("b", "abc"), greetingOf("a", "abc"), greetingOf("c", "abc")}, 0},
		"too few":            {[]*wire.Greeting{greetingOf("a", "ab"), greetingOf("b", "ab")}, 0},
		"one sees a fourth":  {[]*wire.Greeting{greetingOf("a", "abc"), greetingOf("b", "abcd"), greetingOf("c", "abc")}, 0},
		"it lost its log":    {[]*wire.Greeting{ofCluster("old", greetingOf("a", "abc")), greetingOf("b", "abc"), greetingOf("c", "abc")}, 0},
		"one lost its log":   {[]*wire.Greeting{greetingOf("a", "abc"), ofCluster("old", greetingOf("b", "abc")), greetingOf("c", "abc")}, 0},
		"it awaits another":  {[]*wire.Greeting{with(greetingOf("a", "abc"), awaiting), greetingOf("b", "abc"), greetingOf("c", "abc")}, 0},
		"one awaits another": {[]*wire.Greeting{greetingOf("a", "abc"), with(greetingOf("b", "abc"), awaiting), greetingOf("c", "abc")}, 0},
		"one has a cluster":  {[]*wire.Greeting{greetingOf("a", "abc"), greetingOf("b", "abc", "b", "x"), greetingOf("c", "abc")}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			must.Len(t, c.want, founders(c.all[0], membersOf(c.all[1:]...)))
		})
	}
}

func TestOutsidersAreNotMembers(t *testing.T) {
	own := greetingOf("a", "", "a", "b")
	must.NoError(t, compatible(own, greetingOf("new", "")))
	must.NoError(t, compatible(own, greetingOf("removed", "", "a", "removed")))
	must.ErrorContains(t, compatible(own, greetingOf("x", "", "x", "y")), "another cluster")
	must.ErrorContains(t, compatible(own, greetingOf("a", "")), "copied")

	other := greetingOf("new", "")
	other.BootstrapExpect = 5
	must.ErrorContains(t, compatible(greetingOf("a", ""), other), "bootstrap_expect")
	other.Region = "elsewhere"
	must.ErrorContains(t, compatible(own, other), "region")
}

func TestClusterIDsTellClustersApart(t *testing.T) {
	own := ofCluster("one", greetingOf("a", "", "a", "b", "new"))
	must.NoError(t, compatible(own, ofCluster("one", greetingOf("x", "", "x", "y"))))
	must.NoError(t, compatible(own, ofCluster("two", greetingOf("b", "", "a", "b"))))
	must.ErrorContains(t, compatible(own, ofCluster("two", greetingOf("wiped", ""))), "another cluster")
	// Both clusters have taken one new server in.
	must.ErrorContains(t, compatible(own, ofCluster("two", greetingOf("new", "", "new", "x"))), "another cluster")
}

func TestServersSettleOnTheLeadersClusterID(t *testing.T) {
	server := func(id, cluster string) *wire.Greeting { return ofCluster(cluster, greetingOf(id, "", "a", "b", "c")) }
	must.Eq(t, "", clusterFor(server("a", ""), "b", membersOf(server("b", ""), server("stranger", "other"))))
	must.Eq(t, newClusterID([]string{"c", "b", "a"}), clusterFor(server("a", ""), "a", nil))
	must.Eq(t, "earlier", clusterFor(server("a", ""), "a", membersOf(server("b", "earlier"))))
	must.Eq(t, "own", clusterFor(server("a", "own"), "a", membersOf(server("b", "other"))))
	must.Eq(t, "leader's", clusterFor(server("a", "own"), "b", membersOf(server("b", "leader's"), server("c", "other"))))
}

func TestRaftConnectionsReachOnlyWhomTheyName(t *testing.T) {
	own := raftSelf{id: "a", cluster: "one", peers: []raft.Server{{ID: "a"}, {ID: "b"}}}
	call := func(cluster, from, to, knownAt string) error {
		return own.check(&rpc.RaftHeader{Cluster: cluster, From: from, FromAddress: from + ":4647", To: to}, knownAt)
	}
	must.NoError(t, call("one", "b", "a", "b:4647"))
	must.NoError(t, call("one", "new", "a", ""))
	must.NoError(t, call("", "b", "a", "b:4647"))
	must.ErrorContains(t, call("one", "b", "wiped", "b:4647"), "not wiped")
	must.ErrorContains(t, call("two", "x", "a", ""), "another cluster")
	must.ErrorContains(t, call("one", "b", "a", "original:4647"), "original:4647")
}

func TestUnnamedRaftConnectionsAreOnlyForTheLastRelease(t *testing.T) {
	newcomer, voter := raftSelf{id: "a"}, raftSelf{id: "a", peers: []raft.Server{{ID: "a"}}}
	knows, behind := greetingOf("b", "", "a", "b"), greetingOf("c", "", "wiped", "b", "c")
	must.NoError(t, newcomer.checkUnnamed(membersOf(knows, greetingOf("new", ""))))
	must.NoError(t, voter.checkUnnamed(membersOf(knows, behind)))
	must.Error(t, newcomer.checkUnnamed(membersOf(knows, behind)))
	must.Error(t, voter.checkUnnamed(membersOf(behind)))
	must.Error(t, voter.checkUnnamed(membersOf(with(knows, func(g *wire.Greeting) { g.NamesRaft = true }))))
}

func TestAMoveIsToldFromACopy(t *testing.T) {
	before := &wire.Greeting{ID: "a", Address: "old:4647", Term: 3, LastIndex: 12, CommitIndex: 10}
	moved := func(term, index uint64) *wire.Greeting {
		return &wire.Greeting{ID: "a", Address: "new:4647", Term: term, LastIndex: index}
	}
	must.NoError(t, moveRefusal(moved(3, 10), before, wire.TermReply{}))
	must.NoError(t, moveRefusal(moved(3, 12), before, wire.TermReply{ID: "b", Address: "old:4647"}))
	must.NoError(t, moveRefusal(moved(3, 12), before, wire.TermReply{ID: "a", Address: "new:4647"}))
	must.ErrorContains(t, moveRefusal(moved(3, 12), before, wire.TermReply{ID: "a", Address: "old:4647"}), "running at old:4647")
	must.ErrorContains(t, moveRefusal(moved(3, 9), before, wire.TermReply{}), "outdated")
	must.ErrorContains(t, moveRefusal(moved(2, 12), before, wire.TermReply{}), "outdated")
}

func TestRaftConnectionEndsWhenItsPeerMoves(t *testing.T) {
	near, far := net.Pipe()
	must.NoError(t, far.Close())
	conn := &peerConn{near, newMembers(0), raft.Server{ID: "a", Address: "a:4647"}}
	_, err := conn.Read(make([]byte, 1))
	must.ErrorIs(t, err, io.EOF)
	conn.members.record(&wire.Greeting{ID: "a", Address: "elsewhere:4647"}, 0)
	_, err = conn.Read(make([]byte, 1))
	must.ErrorContains(t, err, "has moved")
}
