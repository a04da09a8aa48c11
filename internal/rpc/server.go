package rpc

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/internal/tlsutil"
)

// acceptPause is the wait after a failed accept, which is usually for lack of file descriptors.
const acceptPause = 100 * time.Millisecond

// Server is the listening end.
type Server struct {
	Mux *Mux
	// Raft receives the Raft connections. If it is nil they are refused.
	Raft *Inbox
	// AdmitRaft must be set with Raft. It returns the connection to deliver, or
	// why it is refused. The header is nil if the caller sent none.
	AdmitRaft func(net.Conn, *RaftHeader) (net.Conn, error)
	// TLS is nil for plain TCP.
	TLS    *tlsutil.Credentials
	Logger hclog.Logger
	// HandshakeTimeout and MaxSessionsPerAddress are zero for no limit.
	HandshakeTimeout      time.Duration
	MaxSessionsPerAddress int

	mu       sync.Mutex
	sessions map[string]int
	tickets  map[ticket]*Session
}

// Serve accepts until the context ends. It then closes the listener and every session, and waits for the handlers.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	s.sessions, s.tickets = map[string]int{}, map[ticket]*Session{}
	s.Logger = cmp.Or(s.Logger, hclog.NewNullLogger())
	acceptAll(ctx, listener, s.Logger, func(conn net.Conn) { s.serveConn(ctx, conn) })
}

func acceptAll(ctx context.Context, listener net.Listener, logger hclog.Logger, serve func(net.Conn)) {
	var conns sync.WaitGroup
	defer conns.Wait()
	conns.Go(func() { <-ctx.Done(); _ = listener.Close() })
	for ctx.Err() == nil {
		conn, err := listener.Accept()
		switch {
		case err == nil:
			conns.Go(func() { serve(conn) })
		case errors.Is(err, net.ErrClosed):
			return
		default:
			logger.Error("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
		}
	}
}

func (s *Server) serveConn(ctx context.Context, raw net.Conn) {
	detach := context.AfterFunc(ctx, func() { _ = raw.Close() })
	defer detach()
	if s.HandshakeTimeout > 0 {
		_ = raw.SetDeadline(time.Now().Add(s.HandshakeTimeout))
	}
	conn, p, peer, err := s.identify(raw)
	if err == nil {
		err = s.admit(ctx, conn, p, peer)
	}
	if err != nil {
		_ = raw.Close()
		if !errors.Is(err, errNoData) && ctx.Err() == nil {
			s.Logger.Warn("refused a connection", "from", raw.RemoteAddr(), "error", err)
		}
	}
}

// errNoData is what a port check does, and is not worth a log line.
var errNoData = errors.New("the caller sent nothing")

// identify learns what the caller is, and what it wants to speak.
func (s *Server) identify(raw net.Conn) (net.Conn, protocol, tlsutil.Peer, error) {
	p, err := readProtocol(raw)
	switch {
	case err != nil:
		return nil, 0, tlsutil.Peer{}, errNoData
	case s.TLS == nil && p == tlsHandshake:
		return nil, 0, tlsutil.Peer{}, errors.New("the caller uses TLS, and this server does not (tls.rpc)")
	case s.TLS == nil:
		return raw, p, tlsutil.Peer{Role: tlsutil.RoleServer}, nil
	case p != tlsHandshake:
		return nil, 0, tlsutil.Peer{}, refuse(raw, refusedNeedsTLS, "the caller does not use TLS")
	}
	conn := tls.Server(&rewoundConn{raw, []byte{byte(p)}}, s.TLS.Incoming(true))
	p, err = readProtocol(conn)
	return abruptConn{conn}, p, s.TLS.PeerOf(conn.ConnectionState()), err
}

func (s *Server) admit(ctx context.Context, conn net.Conn, p protocol, peer tlsutil.Peer) error {
	isServer, isRaft := peer.Role == tlsutil.RoleServer, p == protocolRaft || p == protocolBareRaft
	switch {
	case p != protocolSession && p != protocolBulk && (!isRaft || s.Raft == nil):
		return fmt.Errorf("unknown protocol %q", byte(p))
	case !isServer && (isRaft || peer.Role != tlsutil.RoleClient):
		return refuse(conn, refusedRole, fmt.Sprintf("its certificate has the role %q", peer.Role))
	case isRaft:
		return s.admitRaft(ctx, conn, p)
	case p == protocolBulk:
		return s.admitBulk(conn, peer)
	}
	_ = conn.SetDeadline(never)
	host, _, _ := net.SplitHostPort(conn.RemoteAddr().String())
	defer s.count(host, -1)
	if open := s.count(host, +1); s.MaxSessionsPerAddress > 0 && open > s.MaxSessionsPerAddress {
		return refuse(conn, refusedLimit, "too many connections from its address")
	}
	if _, err := conn.Write([]byte{byte(p)}); err != nil {
		return err
	}
	session, err := newSession(conn, p, false, peer, rareKeepAlive)
	if err != nil {
		return err
	}
	serve := func(session *Session) { session.serve(ctx, s.Mux, s.Logger) }
	defer s.acceptsBulk(session, serve)()
	serve(session)
	return nil
}

func (s *Server) count(host string, change int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sessions[host] += change; s.sessions[host] == 0 {
		delete(s.sessions, host)
	}
	return s.sessions[host]
}

func refuse(conn net.Conn, refusal protocol, why string) error {
	_, _ = conn.Write([]byte{byte(refusal)})
	return errors.New(why)
}

// rewoundConn gives back bytes that were already read.
type rewoundConn struct {
	net.Conn
	unread []byte
}

func (c *rewoundConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}
