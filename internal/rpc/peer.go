package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/witness"
)

// PeerServer is the end at which a node listens for other nodes. It always uses TLS, with the keys that the servers hand out.
type PeerServer struct {
	Mux *Mux
	Key *tlsutil.NodeKey
	// Admit returns the node that has the public key, or "" to refuse it. A handler
	// gets both from its Caller, and must check that the node may still make the call.
	Admit func(key string) structs.NodeID
	// Stream, if set, serves DialPeerStream, and must check the key likewise. The connection is closed when it returns.
	Stream func(conn net.Conn, key string)
	Logger hclog.Logger
}

// Serve accepts until the context ends. It then closes the listener and every session, and waits for the handlers.
func (s *PeerServer) Serve(ctx context.Context, listener net.Listener) {
	acceptAll(ctx, listener, s.Logger, func(raw net.Conn) {
		defer raw.Close()
		defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
		if err := s.serve(ctx, raw); err != nil {
			// A probe hangs up at once, and a new witness may call before this node has heard of it.
			s.Logger.Debug("refused a connection", "from", raw.RemoteAddr(), "error", err)
		}
	})
}

func (s *PeerServer) serve(ctx context.Context, raw net.Conn) error {
	_ = raw.SetDeadline(time.Now().Add(dialTimeout))
	peer := tlsutil.Peer{Role: tlsutil.RoleClient}
	conn := abruptConn{tls.Server(raw, s.Key.Pinned(func(key string) bool {
		peer.Node, peer.Key = s.Admit(key), key
		return peer.Node != ""
	}))}
	p, err := readProtocol(conn)
	if err != nil {
		return err
	}
	if p != protocolSession && (p != protocolStream || s.Stream == nil) {
		return errors.New("it asks for no session")
	}
	if _, err := conn.Write([]byte{byte(p)}); err != nil {
		return err
	}
	if _ = raw.SetDeadline(never); p == protocolStream {
		s.Stream(conn, peer.Key)
		return nil
	}
	session, err := newSession(conn, p, false, peer, rareKeepAlive)
	if err == nil {
		session.serve(ctx, s.Mux, s.Logger)
	}
	return err
}

// PeerKey returns the public key of the node at the other end of a PeerServer's session.
func (s *Session) PeerKey() string { return s.peer.Key }

// DialPeer returns a session with the node that has the peer's key. The caller closes it. It serves no calls back.
func DialPeer(ctx context.Context, own *tlsutil.NodeKey, peer structs.Peer) (*Session, error) {
	conn, err := dialPeer(ctx, own, peer, protocolSession)
	if err != nil {
		return nil, err
	}
	return newSession(conn, protocolSession, true, tlsutil.Peer{Role: tlsutil.RoleClient, Key: peer.Key}, keepAlive)
}

// DialPeerStream returns a connection for more data than a session carries well. A read from it fails some ten seconds after the link has.
func DialPeerStream(ctx context.Context, own *tlsutil.NodeKey, peer structs.Peer) (net.Conn, error) {
	conn, err := dialPeer(ctx, own, peer, protocolStream)
	if err != nil {
		return nil, err
	}
	_ = conn.NetConn().(*net.TCPConn).SetKeepAliveConfig(net.KeepAliveConfig{Enable: true, Idle: 4 * time.Second, Interval: 2 * time.Second, Count: 3}) // then it only takes longer
	return conn, nil
}

func dialPeer(ctx context.Context, own *tlsutil.NodeKey, peer structs.Peer, p protocol) (conn abruptConn, err error) {
	_, err = dial(ctx, peer.Address, nil, func(raw net.Conn) error {
		conn = abruptConn{tls.Client(raw, own.Pinned(func(key string) bool { return key == peer.Key }))}
		return p.propose(conn)
	})
	return conn, err
}

// Probe finds out whether a machine answers at the address within the time, whatever has become of its agent.
func Probe(ctx context.Context, address string, within time.Duration) witness.Outcome {
	conn, err := (&net.Dialer{Timeout: within}).DialContext(ctx, "tcp", address)
	if err == nil {
		_ = conn.Close()
	} else if ctx.Err() != nil {
		return ""
	}
	return outcomeOf(err)
}

// outcomeOf gives none for an error that may be this machine's own.
func outcomeOf(err error) witness.Outcome {
	_, unresolved := errors.AsType[*net.DNSError](err)
	failure, _ := errors.AsType[net.Error](err)
	switch {
	case err == nil, errors.Is(err, syscall.ECONNREFUSED), errors.Is(err, syscall.ECONNRESET):
		return witness.Alive
	case unresolved:
		return ""
	case errors.Is(err, syscall.EHOSTUNREACH), failure != nil && failure.Timeout():
		return witness.Silent
	}
	return ""
}
