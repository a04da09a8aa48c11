package nomad_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// bareNode speaks a node's calls, and does nothing by itself.
type bareNode struct {
	wire.Identity
	link *rpc.Link
}

func dialAs(t testing.TB, s *nomad.Server, identity wire.Identity, mux *rpc.Mux) *bareNode {
	link := rpc.NewLink(rpc.LinkConfig{Servers: []string{s.Addr()}, Mux: mux})
	t.Cleanup(link.Close)
	return &bareNode{identity, link}
}

func registerBare(t *testing.T, s *nomad.Server, id structs.NodeID, mux *rpc.Mux) *bareNode {
	t.Helper()
	n := dialAs(t, s, wire.Identity{Node: id, Secret: "secret of " + string(id)}, mux)
	must.NoError(t, n.register(t.Context()))
	return n
}

func (n *bareNode) register(ctx context.Context) error {
	_, err := wire.Register.Call(ctx, n.link, &wire.RegisterRequest{Identity: n.Identity, Info: structs.NodeInfo{Name: string(n.Node)}})
	return err
}

func (n *bareNode) beat(ctx context.Context) (*wire.HeartbeatReply, error) {
	return wire.Heartbeat.Call(ctx, n.link, &wire.HeartbeatRequest{Identity: n.Identity})
}

func (n *bareNode) sync(ctx context.Context, cursor string) (*wire.SyncReply, error) {
	return wire.Sync.Call(ctx, n.link, &wire.SyncRequest{Identity: n.Identity, Cursor: cursor})
}

func (n *bareNode) row(s *nomad.Server) *structs.Node { return s.Cluster().Snapshot().Node(n.Node) }

func (n *bareNode) awaitDown(t *testing.T, s *nomad.Server) {
	t.Helper()
	nomadtest.Await(t, "the node to be down", func() bool { return n.row(s).Status == structs.NodeDown })
}

func heartbeatTimeout(d time.Duration) nomadtest.Option {
	return func(c *nomad.Config) { c.MinHeartbeatTTL, c.HeartbeatGrace, c.FailoverHeartbeatTTL = d, 0, 0 }
}

// hangingController answers calls for the plugin "quick", and holds others until they are cancelled.
func hangingController(entered chan<- struct{}) *rpc.Mux {
	mux := &rpc.Mux{}
	wire.Controller.Handle(mux, func(ctx context.Context, call *structs.ControllerCall) (*structs.ControllerResult, error) {
		if call.Plugin != "quick" {
			entered <- struct{}{}
			<-ctx.Done()
			return nil, errs.Errorf(errs.Uncertain, "cancelled")
		}
		return &structs.ControllerResult{NextToken: call.Secrets["key"]}, nil
	})
	return mux
}

func TestNodeIsServedThroughAFollower(t *testing.T) {
	t.Parallel()
	servers := nomadtest.Cluster(t, 3, unhurried)
	leader := nomadtest.Leader(t, servers...)
	n := registerBare(t, without(servers, leader)[0], "n", hangingController(nil))
	reply, err := n.beat(t.Context())
	must.NoError(t, err)
	must.Len(t, 3, reply.Servers)
	must.Eq(t, leader.Addr(), reply.Servers[0])

	result, err := leader.Router.CallController(t.Context(), "n", &structs.ControllerCall{Plugin: "quick", Secrets: structs.Secrets{"key": "value"}})
	must.NoError(t, err)
	must.Eq(t, "value", result.NextToken)

	first, err := n.sync(t.Context(), "")
	must.NoError(t, err)
	must.True(t, first.Full)
	// No request outlasts its leader, and the next leader starts afresh.
	var crash sync.WaitGroup
	defer crash.Wait()
	crash.Go(func() { test.NoError(t, leader.Crash()) })
	nomadtest.Await(t, "the whole set from the next leader", func() bool {
		reply, err := n.sync(t.Context(), first.Cursor)
		return err == nil && reply.Full
	})
}

func TestNodeNeedsItsOwnSecret(t *testing.T) {
	t.Parallel()
	s := nomadtest.Server(t)
	registerBare(t, s, "n", hangingController(nil))
	twin := dialAs(t, s, wire.Identity{Node: "n", Secret: "another"}, nil)
	mustFailWith(t, errs.Denied, twin.register(t.Context()))
	_, err := twin.beat(t.Context())
	mustFailWith(t, errs.Denied, err)
	_, err = twin.sync(t.Context(), "")
	mustFailWith(t, errs.Denied, err)
	_, err = wire.Report.Call(t.Context(), twin.link, &wire.ReportRequest{Identity: twin.Identity})
	mustFailWith(t, errs.Denied, err)
	_, err = s.Router.CallController(t.Context(), "n", &structs.ControllerCall{Plugin: "quick"})
	must.NoError(t, err, must.Sprint("calls still go to the real node"))

	_, err = dialAs(t, s, wire.Identity{Node: "unknown", Secret: "s"}, nil).beat(t.Context())
	mustFailWith(t, errs.NotFound, err)
}

func TestCallsToADownNodeEnd(t *testing.T) {
	t.Parallel()
	servers := nomadtest.Cluster(t, 3, nomadtest.Steady, heartbeatTimeout(2*time.Second))
	leader := nomadtest.Leader(t, servers...)
	entered := make(chan struct{}, 1)
	n := registerBare(t, without(servers, leader)[0], "n", hangingController(entered))
	session, err := n.link.Session(t.Context())
	must.NoError(t, err)
	_, err = leader.Nodes.Purge(t.Context(), "n")
	mustFailWith(t, errs.Conflict, err)

	_, err = leader.Router.CallController(t.Context(), "n", &structs.ControllerCall{})
	mustFailWith(t, errs.Uncertain, err)
	<-entered
	<-session.Done()
	must.Eq(t, structs.NodeDown, n.row(leader).Status)
	_, err = leader.Router.CallController(t.Context(), "n", &structs.ControllerCall{})
	mustFailWith(t, errs.Unavailable, err)

	_, err = leader.Nodes.SetOutOfService(t.Context(), "n", true)
	must.NoError(t, err)
	must.True(t, n.row(leader).OutOfService)
	_, err = leader.Nodes.Purge(t.Context(), "n")
	must.NoError(t, err)
	_, err = n.beat(t.Context())
	mustFailWith(t, errs.NotFound, err)
}

// Nodes beat at about the moment that they expire. Whichever wins, a node that
// is down was last heard no earlier than it sent any heartbeat that was acknowledged.
func TestNoAcknowledgementAfterLastHeard(t *testing.T) {
	t.Parallel()
	const ttl = 10 * time.Millisecond
	s := nomadtest.Server(t, heartbeatTimeout(ttl))
	var nodes sync.WaitGroup
	for i := range 20 {
		n := dialAs(t, s, wire.Identity{Node: structs.NodeID(fmt.Sprint("n", i)), Secret: "s"}, nil)
		nomadtest.Await(t, "registration", func() bool { return n.register(t.Context()) == nil })
		nodes.Go(func() {
			pace := time.NewTicker(ttl + time.Duration(i-10)*50*time.Microsecond)
			defer pace.Stop()
			for range 40 {
				<-pace.C
				sent := s.Cluster().Now()
				if _, err := n.beat(t.Context()); err == nil {
					row := n.row(s)
					test.False(t, row.Status == structs.NodeDown && row.LastHeard.Before(sent))
				}
			}
		})
	}
	nodes.Wait()
}

func TestNewLeaderCountsFromItsElection(t *testing.T) {
	t.Parallel()
	dir := inDir(t.TempDir())
	first := nomadtest.Server(t, dir)
	n := registerBare(t, first, "n", nil)
	must.NoError(t, first.Shutdown())

	const failover = 200 * time.Millisecond
	restarted := time.Now()
	second := nomadtest.Server(t, dir, heartbeatTimeout(time.Millisecond), func(c *nomad.Config) { c.FailoverHeartbeatTTL = failover })
	n.awaitDown(t, second)
	row := n.row(second)
	must.False(t, row.LastHeard.Before(restarted))
	must.GreaterEq(t, failover, row.StatusSince.Sub(row.LastHeard))
}

func TestHeartbeatsDoNotWaitForTheLog(t *testing.T) {
	t.Parallel()
	s := nomadtest.Server(t)
	n := registerBare(t, s, "n", nil)
	stalled, resume := make(chan struct{}), make(chan struct{})
	defer s.Cluster().Subscribe(func(*state.Changes) { close(stalled); <-resume })()
	var write sync.WaitGroup
	defer write.Wait()
	defer close(resume)
	write.Go(func() { test.NoError(t, errorOf(s.Namespaces.Put(t.Context(), &structs.Namespace{Name: "slow"}))) })
	<-stalled
	_, err := n.beat(t.Context())
	must.NoError(t, err)
}

// Whichever of two calls arrives first may be the live one, and nothing would wake it.
func TestASyncThatAnotherDisplacesEnds(t *testing.T) {
	n := registerBare(t, nomadtest.Server(t), "n1", nil)
	first, err := n.sync(t.Context(), "")
	must.NoError(t, err)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	ended := make(chan error)
	for range 2 {
		go func() {
			_, err := n.sync(ctx, first.Cursor)
			ended <- err
		}()
	}
	err = <-ended
	cancel()
	must.Error(t, <-ended, must.Sprint("the call that was not displaced waits until it is cancelled"))
	must.NoError(t, err)
}
