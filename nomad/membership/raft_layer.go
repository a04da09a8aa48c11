package membership

import (
	"context"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/nomad/internal/lifetime"
	"github.com/pannier-io/pannier/structs/errs"
)

// raftLayer is Raft's share of the RPC port. Its connections end with the
// server, so that a failed one is silent, and no silent peer delays a stop.
type raftLayer struct {
	*rpc.Inbox
	service *Service
}

func (l *raftLayer) Accept() (net.Conn, error) {
	conn, err := l.Inbox.Accept()
	if err != nil {
		return nil, err
	}
	return lifetime.Conn(l.service.ctx, conn), nil
}

// Dial takes a target that namingTransport made.
func (l *raftLayer) Dial(target raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	s, peer := l.service, parseTarget(target)
	ctx, cancel := context.WithTimeout(s.ctx, timeout)
	defer cancel()
	header := &rpc.RaftHeader{Cluster: s.store.Cluster(), To: string(peer.ID), From: string(s.store.ID), FromAddress: s.address}
	if m, known := s.members.get(peer.ID); known && !m.NamesRaft {
		// The last release cannot be told whom the connection is for, but it can be asked who it is.
		if _, answers := s.TermOf(ctx, peer); !answers {
			return nil, errs.Errorf(errs.Unavailable, "server %s does not answer at %s", peer.ID, peer.Address)
		}
		header = nil
	}
	conn, err := rpc.DialRaft(ctx, string(peer.Address), s.config.TLS, header)
	if err != nil {
		return nil, err
	}
	return lifetime.Conn(s.ctx, &peerConn{conn, s.members, peer}), nil
}

// peerConn fails once its peer is known at another address, so that two copies of a server never both count.
type peerConn struct {
	net.Conn
	members *members
	peer    raft.Server
}

func (c *peerConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if address := c.members.addressOf(c.peer); address != string(c.peer.Address) {
		return 0, errs.Errorf(errs.Unavailable, "server %s has moved to %s", c.peer.ID, address)
	}
	return n, err
}
