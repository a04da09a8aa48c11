package rpc

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"sync"

	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/structs/errs"
)

// maxBulkDials allows for a load balancer, which may pass a connection to a server other than the session's.
const maxBulkDials = 10

// A ticket is a session's secret. Whoever shows it on a bulk connection is that session's other end.
type ticket [32]byte

// The two ends of a session call these on each other. Their handlers return no error, so one means that the method is unknown.
const (
	// getTicket is served by the end that listened.
	getTicket Method[struct{}, bulkReply] = "Session.BulkTicket"
	// dialBack is served by the end that dialled, and is answered once the bulk connection is open.
	dialBack Method[struct{}, bulkReply] = "Session.DialBulk"
)

type bulkReply struct {
	Ticket  ticket
	Failure string
}

// errNoBulk is the answer of an agent of the last release, with which streams share the session.
var errNoBulk = errors.New("the other end has no bulk connections")

// bulkConn is a session's second connection. It is opened when first needed, and ends with the session.
type bulkConn struct {
	// connect returns once current has been set. Its caller has the turn.
	connect func(context.Context) error
	turn    chan struct{}
	serve   func(*Session)
	serving sync.WaitGroup

	mu      sync.Mutex
	current *Session
	closed  bool
}

func newBulkConn(serve func(*Session), connect func(context.Context) error) *bulkConn {
	return &bulkConn{connect: connect, serve: serve, turn: make(chan struct{}, 1)}
}

// forBulk returns the session that carries the streams and tunnels of s.
func (s *Session) forBulk(ctx context.Context) (*Session, error) {
	if s.bulk == nil {
		return s, nil
	}
	session, err := s.bulk.get(ctx)
	switch {
	case errors.Is(err, errNoBulk):
		return s, nil
	case err != nil:
		return nil, errs.Errorf(errs.Unavailable, "no bulk connection with %s: %v", s.RemoteAddr(), err)
	}
	return session, nil
}

func (b *bulkConn) get(ctx context.Context) (*Session, error) {
	if session := b.open(); session != nil {
		return session, nil
	}
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if b.open() == nil {
		if err := b.connect(ctx); err != nil {
			return nil, err
		}
	}
	if session := b.open(); session != nil {
		return session, nil
	}
	return nil, net.ErrClosed
}

func (b *bulkConn) open() *Session {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.current == nil || b.current.Closed() {
		return nil
	}
	return b.current
}

// set replaces the connection, so a session never has two. start runs under the
// lock, so whoever hears from it finds the new connection in place.
func (b *bulkConn) set(start func() (*Session, error)) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return net.ErrClosed
	}
	session, err := start()
	if err != nil {
		return err
	}
	if b.current != nil {
		b.current.Close()
	}
	b.current = session
	b.serving.Go(func() { b.serve(session) })
	return nil
}

// close ends the connection, and waits for its handlers.
func (b *bulkConn) close() {
	b.mu.Lock()
	b.closed = true
	if b.current != nil {
		b.current.Close()
	}
	b.mu.Unlock()
	b.serving.Wait()
}

func (s *Session) askAboutBulk(ctx context.Context, m Method[struct{}, bulkReply]) (ticket, error) {
	c, err := start(ctx, s, string(m), struct{}{})
	if err != nil {
		return ticket{}, err
	}
	defer c.close()
	reply, err := receive[bulkReply](ctx, c)
	switch {
	case errs.ClassOf(err) == errs.Unavailable:
		return ticket{}, errNoBulk
	case err != nil:
		return ticket{}, err
	case reply == nil:
		return ticket{}, io.ErrUnexpectedEOF
	case reply.Failure != "":
		return ticket{}, errors.New(reply.Failure)
	}
	return reply.Ticket, nil
}

// dialsBulk prepares the end that dialled the session, which dials its bulk connection too.
func (s *Session) dialsBulk(credentials *tlsutil.Credentials, serve func(*Session)) {
	s.bulk = newBulkConn(serve, func(ctx context.Context) error {
		secret, err := s.askAboutBulk(ctx, getTicket)
		if err != nil {
			return err
		}
		conn, err := dialBulk(ctx, s.RemoteAddr().String(), credentials, secret)
		if err != nil {
			return err
		}
		if err = s.bulk.set(func() (*Session, error) { return newSession(conn, protocolBulk, true, dialledServer, keepAlive) }); err != nil {
			_ = conn.Close()
		}
		return err
	})
	dialBack.Handle(&s.builtin, func(ctx context.Context, _ *struct{}) (*bulkReply, error) {
		var reply bulkReply
		if _, err := s.bulk.get(ctx); err != nil {
			reply.Failure = err.Error()
		}
		return &reply, nil
	})
}

func dialBulk(ctx context.Context, address string, credentials *tlsutil.Credentials, secret ticket) (conn net.Conn, err error) {
	for range maxBulkDials {
		var refusal error
		conn, err = dial(ctx, address, credentials, func(conn net.Conn) error {
			refusal = protocolBulk.proposeWith(conn, secret[:])
			return refusal
		})
		if !errors.Is(refusal, refusals[refusedTicket]) {
			break
		}
	}
	return conn, err
}

// acceptsBulk prepares the end that listened, which has to ask for the bulk connection. forget withdraws the ticket.
func (s *Server) acceptsBulk(session *Session, serve func(*Session)) (forget func()) {
	var secret ticket
	rand.Read(secret[:])
	session.bulk = newBulkConn(serve, func(ctx context.Context) error {
		_, err := session.askAboutBulk(ctx, dialBack)
		return err
	})
	getTicket.Handle(&session.builtin, func(context.Context, *struct{}) (*bulkReply, error) { return &bulkReply{Ticket: secret}, nil })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tickets[secret] = session
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.tickets, secret)
	}
}

// admitBulk hands the connection to the session whose ticket it shows. It does not count against
// MaxSessionsPerAddress: a session has at most one, and streams must not lock another agent out.
func (s *Server) admitBulk(conn net.Conn, peer tlsutil.Peer) error {
	var secret ticket
	if _, err := io.ReadFull(conn, secret[:]); err != nil {
		return err
	}
	s.mu.Lock()
	owner := s.tickets[secret]
	s.mu.Unlock()
	switch {
	case owner == nil:
		return refuse(conn, refusedTicket, "its bulk connection belongs to no session here")
	case owner.peer != peer:
		return refuse(conn, refusedRole, "its bulk connection and its session have certificates of different roles or nodes")
	}
	return owner.bulk.set(func() (*Session, error) {
		if _, err := conn.Write([]byte{byte(protocolBulk)}); err != nil {
			return nil, err
		}
		_ = conn.SetDeadline(never)
		return newSession(conn, protocolBulk, false, peer, keepAlive)
	})
}
