// Package routing carries calls between nodes and the leader, whichever servers they are connected to:
// a node's calls to the leader, the leader's calls back, and tunnels to the leader's HTTP API.
package routing

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/internal/links"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// Server is what the router asks of the server that it runs in.
type Server interface {
	leader.Finder
	Snapshot() *state.Snapshot
}

// Router is one server's part in those calls.
type Router struct {
	server  Server
	mux     *rpc.Mux
	links   *links.Pool
	routes  *routes
	tunnels *rpc.Inbox
	// watchers counts the nodes that wait here to hear of the next leader.
	watchers atomic.Int64
}

// New returns a router that serves its methods on the mux. address is the one that other agents dial.
func New(server Server, mux *rpc.Mux, pool *links.Pool, address net.Addr) *Router {
	rt := &Router{server: server, mux: mux, links: pool, routes: newRoutes(), tunnels: rpc.NewInbox(address)}
	rt.handleRelays()
	rt.handleTunnels()
	wire.NextLeader.Handle(mux, rt.nextLeader)
	return rt
}

// Run forgets, at each interval, the routes whose sessions have ended. When the context ends it takes no more tunnels.
func (rt *Router) Run(ctx context.Context, interval time.Duration) {
	defer rt.tunnels.Close()
	for {
		select {
		case <-time.After(interval):
			rt.routes.sweep()
		case <-ctx.Done():
			return
		}
	}
}

// Connected reports whether there is a way to the node now.
func (rt *Router) Connected(node *structs.Node) bool { return rt.routes.get(AddressOf(node)) != nil }

// asLeader is WithLeader for a call that has been forwarded once, and so goes no further.
func (rt *Router) asLeader(ctx context.Context, here func(leader.Term) error) error {
	forwardedInVain := false
	err := rt.server.WithLeader(ctx, here, func(leader.Remote) error { forwardedInVain = true; return nil })
	if forwardedInVain {
		return leader.ErrNotLeader
	}
	return err
}
