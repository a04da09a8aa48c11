package nomad

import (
	"context"
	"net"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
)

// Tunnels returns the connections that other agents have opened to this server's HTTP API.
func (s *Server) Tunnels() net.Listener { return s.tunnels }

// DialLeader opens a connection to the leader's HTTP API, which is closed when
// the leader changes. It waits a few seconds at most for a leader.
func (s *Server) DialLeader(ctx context.Context) (conn net.Conn, err error) {
	err = s.withLeader(ctx, func(*term) error {
		near, far := net.Pipe()
		s.tunnels.Deliver(ctx, far)
		conn = near
		return nil
	}, func(l *leader) (err error) {
		conn, err = s.tunnelTo(ctx, l)
		return err
	})
	return conn, err
}

func (s *Server) tunnelTo(ctx context.Context, l *leader) (net.Conn, error) {
	ctx, cancel := whileBoth(ctx, l.ctx)
	defer cancel()
	conn, err := wire.LeaderHTTP.Dial(ctx, s.links.to(l.address))
	if err != nil {
		return nil, err
	}
	return closeWith(l.ctx, conn), nil
}

func (s *Server) handleTunnels() {
	wire.HTTP.Handle(s.mux, func(ctx context.Context) (take func(net.Conn), err error) {
		err = s.withLeader(ctx, func(*term) error {
			take = func(conn net.Conn) { s.tunnels.Deliver(ctx, conn) }
			return nil
		}, func(l *leader) error {
			onward, err := s.tunnelTo(ctx, l)
			take = func(conn net.Conn) { rpc.Splice(conn, closeWith(ctx, onward)) }
			return err
		})
		return take, err
	})
	wire.LeaderHTTP.Handle(s.mux, func(ctx context.Context) (func(net.Conn), error) {
		err := fromServer(ctx)
		if err == nil {
			err = s.asLeader(ctx, func(*term) error { return nil })
		}
		return func(conn net.Conn) { s.tunnels.Deliver(ctx, conn) }, err
	})
}
