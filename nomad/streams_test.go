package nomad_test

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/rpc/rpctest"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// mustHeartbeatBesideAStream has a node at the address send the leader a stream without end, until the proxy stalls.
func mustHeartbeatBesideAStream(t *testing.T, streaming *sync.WaitGroup, leader *nomad.Server, address string, proxy *rpctest.Proxy) {
	mux := hangingController(nil)
	wire.Logs.Handle(mux, func(_ context.Context, _ *wire.LogsRequest, emit func(*wire.LogFrame) error) (err error) {
		for err == nil {
			err = emit(&wire.LogFrame{Data: make([]byte, 64<<10)})
		}
		return err
	})
	n := &bareNode{wire.Identity{Node: "n", Secret: "s"}, rpc.NewLink(rpc.LinkConfig{Servers: []string{address}, Mux: mux})}
	t.Cleanup(n.link.Close)
	must.NoError(t, n.register(t.Context()))

	streaming.Go(func() {
		_ = leader.Router.OnNode(t.Context(), "n", func(ctx context.Context, node rpc.Target) error {
			return wire.Logs.Call(ctx, node, &wire.LogsRequest{}, func(*wire.LogFrame) error { return nil })
		})
	})
	<-proxy.Stalled
	// Only a call that waits behind the stream takes this long.
	ctx, cancel := context.WithTimeout(t.Context(), 8*time.Second)
	defer cancel()
	must.NoError(t, errorOf(n.beat(ctx)))
	must.NoError(t, errorOf(leader.Router.CallController(ctx, "n", &structs.ControllerCall{Plugin: "quick"})))
}

// awaitedLast ends after the servers: yamux lets nothing else interrupt the read of a frame that has half arrived.
func awaitedLast(t *testing.T) *sync.WaitGroup {
	var group sync.WaitGroup
	t.Cleanup(group.Wait)
	return &group
}

func TestHeartbeatsPassASaturatingStreamFromTheirNode(t *testing.T) {
	t.Parallel()
	streaming, s := awaitedLast(t), nomadtest.Server(t)
	proxy := rpctest.NewProxy(t, s.Addr)
	mustHeartbeatBesideAStream(t, streaming, s, proxy.Addr, proxy)
}

func TestHeartbeatsPassASaturatingStreamBetweenServers(t *testing.T) {
	t.Parallel()
	streaming, proxies, bound := awaitedLast(t), map[string]*rpctest.Proxy{}, map[string]string{}
	servers := nomadtest.Cluster(t, 3, nomadtest.Steady, func(c *nomad.Config) {
		free, err := net.Listen("tcp", c.BindAddr)
		must.NoError(t, err)
		proxy := rpctest.NewProxy(t, free.Addr().String)
		must.NoError(t, free.Close())
		c.BindAddr, c.AdvertiseAddr = free.Addr().String(), proxy.Addr
		proxies[proxy.Addr], bound[proxy.Addr] = proxy, c.BindAddr
	})
	leader := nomadtest.Leader(t, servers...)
	// The node goes round the follower's proxy, so only the hop between the servers stalls.
	mustHeartbeatBesideAStream(t, streaming, leader, bound[without(servers, leader)[0].Addr()], proxies[leader.Addr()])
}

func TestAFollowerRelaysAStreamThatItDoesNotKnow(t *testing.T) {
	t.Parallel()
	const count rpc.Duplex[int, int, int] = "Client.Count"
	mux := &rpc.Mux{}
	count.Handle(mux, func(_ context.Context, sum *int, input <-chan *int, emit func(*int) error) error {
		for n := range input {
			*sum += *n
		}
		_ = emit(sum)
		return errs.Errorf(errs.Conflict, "that is all")
	})
	servers := nomadtest.Cluster(t, 3, nomadtest.Steady)
	leader := nomadtest.Leader(t, servers...)
	registerBare(t, without(servers, leader)[0], "n", mux)

	input, sum := make(chan *int, 2), 0
	input <- new(20)
	input <- new(3)
	close(input)
	mustFailWith(t, errs.Conflict, leader.Router.OnNode(t.Context(), "n", func(ctx context.Context, node rpc.Target) error {
		return count.Call(ctx, node, new(100), input, func(n *int) error { sum = *n; return nil })
	}))
	must.Eq(t, 123, sum)
}

func TestAFollowerRelaysLogsAsTheLastReleaseAsksForThem(t *testing.T) {
	t.Parallel()
	mux := &rpc.Mux{}
	wire.Logs.Handle(mux, func(_ context.Context, r *wire.LogsRequest, emit func(*wire.LogFrame) error) error {
		return emit(&wire.LogFrame{File: r.Task})
	})
	s := nomadtest.Server(t)
	n := registerBare(t, s, "n", mux)
	// A Method goes on the session itself, as that release's streams do, and reads the first item.
	type relay struct {
		To      wire.NodeAddress
		Request wire.LogsRequest
	}
	frame, err := rpc.Method[relay, wire.LogFrame]("Relay.Client.Logs").Call(t.Context(), dialAs(t, s, wire.Identity{}, nil).link, &relay{n.Address(), wire.LogsRequest{Task: "web"}})
	must.NoError(t, err)
	must.Eq(t, "web", frame.File)
}
