package routing

import (
	"context"
	"net"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/internal/lifetime"
	"github.com/pannier-io/pannier/nomad/internal/links"
	"github.com/pannier-io/pannier/nomad/leader"
)

// Tunnels returns the connections that other agents have opened to this server's HTTP API.
func (rt *Router) Tunnels() net.Listener { return rt.tunnels }

// DialLeader opens a connection to the leader's HTTP API, which is closed when
// the leader changes. It waits a few seconds at most for a leader.
func (rt *Router) DialLeader(ctx context.Context) (conn net.Conn, err error) {
	err = rt.server.WithLeader(ctx, func(leader.Term) error {
		near, far := net.Pipe()
		rt.tunnels.Deliver(ctx, far)
		conn = near
		return nil
	}, func(l leader.Remote) (err error) {
		conn, err = rt.tunnelTo(ctx, l)
		return err
	})
	return conn, err
}

func (rt *Router) tunnelTo(ctx context.Context, l leader.Remote) (net.Conn, error) {
	ctx, cancel := lifetime.Both(ctx, l.Context)
	defer cancel()
	conn, err := wire.LeaderHTTP.Dial(ctx, rt.links.To(l.Address))
	if err != nil {
		return nil, err
	}
	return lifetime.Conn(l.Context, conn), nil
}

func (rt *Router) handleTunnels() {
	wire.HTTP.Handle(rt.mux, func(ctx context.Context) (take func(net.Conn), err error) {
		if err := rt.server.Snapshot().CheckNotRevoked(rpc.Caller(ctx).CertifiedNode()); err != nil {
			return nil, err
		}
		err = rt.server.WithLeader(ctx, func(leader.Term) error {
			take = func(conn net.Conn) { rt.tunnels.Deliver(ctx, conn) }
			return nil
		}, func(l leader.Remote) error {
			onward, err := rt.tunnelTo(ctx, l)
			take = func(conn net.Conn) { rpc.Splice(conn, lifetime.Conn(ctx, onward)) }
			return err
		})
		return take, err
	})
	wire.LeaderHTTP.Handle(rt.mux, func(ctx context.Context) (func(net.Conn), error) {
		err := links.FromServer(ctx)
		if err == nil {
			err = rt.asLeader(ctx, func(leader.Term) error { return nil })
		}
		return func(conn net.Conn) { rt.tunnels.Deliver(ctx, conn) }, err
	})
}
