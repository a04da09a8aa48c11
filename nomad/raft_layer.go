package nomad

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/internal/rpc"
)

// raftLayer is Raft's share of the RPC port. Its connections end with the
// server, so that a failed one is silent, and no silent peer delays a stop.
type raftLayer struct {
	*rpc.Inbox
	server *Server
}

func (l *raftLayer) Accept() (net.Conn, error) { return l.bind(l.Inbox.Accept()) }

func (l *raftLayer) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(l.server.ctx, timeout)
	defer cancel()
	return l.bind(rpc.DialRaft(ctx, string(address), l.server.config.TLS))
}

func (l *raftLayer) bind(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return closeWith(l.server.ctx, conn), nil
}

// ServerAddr lets Raft reach a server that has moved, even before there is a leader to record that.
func (l *raftLayer) ServerAddr(id raft.ServerID) (raft.ServerAddress, error) {
	if id == l.server.store.ID {
		return raft.ServerAddress(l.server.address), nil
	}
	if m, known := l.server.members.get(id); known {
		return raft.ServerAddress(m.Address), nil
	}
	return "", errors.New("it has not been heard from")
}

// boundConn is a connection that is closed when a context ends.
type boundConn struct {
	net.Conn
	detach func() bool
}

func closeWith(ctx context.Context, conn net.Conn) net.Conn {
	return &boundConn{conn, context.AfterFunc(ctx, func() { _ = conn.Close() })}
}

func (c *boundConn) Close() error {
	c.detach()
	return c.Conn.Close()
}

// hostPort is a TCP address whose host may be a name.
type hostPort string

func (hostPort) Network() string  { return "tcp" }
func (a hostPort) String() string { return string(a) }
