package rpc

import (
	"context"
	"errors"
	"io"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/yamux"

	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// requestTimeout is how long a request may take to arrive once its stream is open.
	requestTimeout = 30 * time.Second
	// stuckAfter is how long an abandoned call may go on waiting for a stream.
	stuckAfter = 2 * time.Second
	// maxOpenCalls bounds the calls that one session's other end has open. A
	// server forwards for many nodes, and gets more.
	maxOpenCalls       = 4096
	maxOpenServerCalls = 1 << 16
	// keepAlive is how often an end asks whether the other is there. A node's session, of which a leader
	// has thousands, is checked by its heartbeats. So both of its ends ask rarely, as does any end that did not dial.
	keepAlive     = 10 * time.Second
	rareKeepAlive = time.Minute
	// bulkWriteTimeout also bounds a keep-alive, which on a full connection waits behind every stream's data.
	bulkWriteTimeout = time.Minute
	// bulkCloseTimeout is when a tunnel that one end has closed is reset. Until then an end that is not reading cannot tell.
	bulkCloseTimeout = 30 * time.Second
)

// Session is one connection between two agents.
type Session struct {
	streams *yamux.Session
	peer    tlsutil.Peer
	idle    idleStreams
	// bulk is nil if this is itself a bulk connection. builtin holds the methods that open it.
	bulk    *bulkConn
	builtin Mux
}

func (s *Session) isBulk() bool { return s != nil && s.bulk == nil }

type sessionKey struct{}

// Caller returns the session on which a handler's call arrived.
func Caller(ctx context.Context) *Session {
	session, _ := ctx.Value(sessionKey{}).(*Session)
	return session
}

// dialledServer is the other end of every connection that an agent dials.
var dialledServer = tlsutil.Peer{Role: tlsutil.RoleServer}

func newSession(conn net.Conn, p protocol, dialed bool, peer tlsutil.Peer, keepAlive time.Duration) (*Session, error) {
	config := yamux.DefaultConfig()
	config.KeepAliveInterval = keepAlive
	config.AcceptBacklog = 1024
	config.LogOutput = io.Discard
	if p == protocolBulk {
		config.ConnectionWriteTimeout, config.StreamCloseTimeout = bulkWriteTimeout, bulkCloseTimeout
	}
	open := yamux.Server
	if dialed {
		open = yamux.Client
	}
	conn = batchWrites(conn)
	streams, err := open(conn, config)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return &Session{streams: streams, peer: peer}, nil
}

// Session returns s, which makes it a Target.
func (s *Session) Session(context.Context) (*Session, error) { return s, nil }

// MayBeServer reports whether the other end may act as a server. Without TLS anyone may.
func (s *Session) MayBeServer() bool { return s.peer.Role == tlsutil.RoleServer }

// CertifiedNode returns the only node that the other end may act for, or "" if its certificate names none.
func (s *Session) CertifiedNode() structs.NodeID { return s.peer.Node }

// RemoteAddr returns the address of the other end.
func (s *Session) RemoteAddr() net.Addr { return s.streams.RemoteAddr() }

// Done is closed when the session has ended.
func (s *Session) Done() <-chan struct{} { return s.streams.CloseChan() }

// Closed reports whether the session has ended.
func (s *Session) Closed() bool { return s.streams.IsClosed() }

// Close ends the session and every call on it.
func (s *Session) Close() { _ = s.streams.Close() }

func (s *Session) open(ctx context.Context) (net.Conn, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if stream := s.idle.take(); stream != nil && !s.Closed() {
		return stream, nil
	}
	// Nothing but closing the session ends an Open that waits for a silent peer.
	opened := make(chan struct{})
	defer close(opened)
	defer context.AfterFunc(ctx, func() {
		select {
		case <-opened:
		case <-time.After(stuckAfter):
			s.Close()
		}
	})()
	return s.streams.Open()
}

// serve answers calls until the session or the context ends, and waits for its handlers.
func (s *Session) serve(ctx context.Context, mux *Mux, logger hclog.Logger) {
	ctx, cancel := context.WithCancel(context.WithValue(ctx, sessionKey{}, s))
	var handlers sync.WaitGroup
	defer handlers.Wait()
	if s.bulk != nil {
		defer s.bulk.close()
	}
	defer cancel()
	defer s.Close()

	limit := maxOpenCalls
	if s.MayBeServer() {
		limit = maxOpenServerCalls
	}
	slots := make(chan struct{}, limit)
	for {
		stream, err := s.streams.AcceptStreamWithContext(ctx)
		if err != nil {
			return
		}
		select {
		case slots <- struct{}{}:
			handlers.Go(func() {
				defer func() { <-slots }()
				finish(stream, mux.serveStream(ctx, stream, logger))
			})
		default:
			finish(stream, errs.Errorf(errs.Limit, "a connection may have %d calls open", limit))
		}
	}
}

// serveStream answers one call after another, until one fails or the caller closes the stream.
func (m *Mux) serveStream(ctx context.Context, stream net.Conn, logger hclog.Logger) error {
	_ = stream.SetReadDeadline(time.Now().Add(requestTimeout))
	first, err := readFrame(stream, maxMethodSize)
	if err != nil {
		return incomplete(err)
	}
	for next := &first; next != nil && err == nil; {
		next, err = m.dispatch(ctx, *next, stream, logger)
	}
	return err
}

func incomplete(err error) error {
	return errs.Errorf(errs.Unavailable, "the call did not arrive whole: %v", err)
}

func (m *Mux) dispatch(ctx context.Context, method frame, stream net.Conn, logger hclog.Logger) (next *frame, err error) {
	name, err := decode[string](method, frameMethod)
	if err != nil {
		return nil, incomplete(err)
	}
	serve := m.find(Caller(ctx), *name)
	if serve == nil {
		return nil, errs.Errorf(errs.Unavailable, "the agent has no method %.80q; it may be of an older version", *name)
	}
	defer func() {
		if cause := recover(); cause != nil {
			logger.Error("handler panicked", "method", *name, "panic", cause, "stack", string(debug.Stack()))
			err = errs.Errorf(errs.Uncertain, "%s failed unexpectedly; see the agent's log", *name)
		}
	}()
	return serve(ctx, stream)
}

// find returns nil if the method is unknown.
func (m *Mux) find(from *Session, name string) handler {
	switch {
	case from != nil && from.builtin.handlers[name] != nil:
		return from.builtin.handlers[name]
	case m == nil:
		return nil
	case m.handlers[name] != nil:
		return m.handlers[name]
	}
	return m.relayFor(from, name)
}

func finish(stream net.Conn, err error) {
	if err != nil {
		_ = writeFrame(stream, frameError, errs.AsError(err))
	}
	_ = stream.Close()
}
