package rpc

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/structs/errs"
)

// dialStagger is the head start that each server gets on the next one.
const dialStagger = 200 * time.Millisecond

// LinkConfig says whom a Link dials, and what it answers.
type LinkConfig struct {
	// Servers are host:port. They are never forgotten.
	Servers []string
	// Mux serves the server's calls back. It may be nil.
	Mux *Mux
	// PingTimeout, unless zero, is how long a server may leave a ping unanswered before the link tries the others.
	PingTimeout time.Duration
	// TLS is nil for plain TCP.
	TLS    *tlsutil.Credentials
	Logger hclog.Logger
}

// Link keeps a session to one of a list of servers. A call that finds no open
// session dials one; it fails with errs.Unavailable once every server has been
// tried, and the caller decides when to try again.
type Link struct {
	config   LinkConfig
	ctx      context.Context
	cancel   context.CancelFunc
	sessions sync.WaitGroup
	// turn is held by the one caller that dials.
	turn chan struct{}

	mu      sync.Mutex
	current *Session
	address string
	learned []string
	// watched is the server of whose end a follower will tell, or "".
	watched string
	// left are the servers of earlier sessions, in the order in which they were left.
	left []string
}

// NewLink returns a link that has yet to dial.
func NewLink(config LinkConfig) *Link {
	config.Logger = cmp.Or(config.Logger, hclog.NewNullLogger())
	ctx, cancel := context.WithCancel(context.Background())
	return &Link{config: config, ctx: ctx, cancel: cancel, turn: make(chan struct{}, 1)}
}

// SetServers gives the link further servers, in place of those that it was last given, and in order of preference.
func (l *Link) SetServers(addresses []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.learned = slices.Clone(addresses)
}

// Servers returns every known server, in the order in which they would be tried.
func (l *Link) Servers() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	known := slices.Concat(l.learned, l.config.Servers)
	l.left = slices.DeleteFunc(l.left, func(address string) bool { return !slices.Contains(known, address) })
	var fresh []string
	for _, address := range known {
		if !slices.Contains(fresh, address) && !slices.Contains(l.left, address) {
			fresh = append(fresh, address)
		}
	}
	return append(fresh, l.left...)
}

// Move ends the session and every call on it. The next call tries the other servers first.
func (l *Link) Move() {
	l.mu.Lock()
	session := l.current
	if session != nil {
		l.left = append(slices.DeleteFunc(l.left, func(address string) bool { return address == l.address }), l.address)
	}
	l.current = nil
	l.mu.Unlock()
	if session != nil {
		session.Close()
	}
}

// Close ends the link, and waits for its handlers.
func (l *Link) Close() {
	l.cancel()
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	l.sessions.Wait()
}

// Session returns the open session, dialling if there is none.
func (l *Link) Session(ctx context.Context) (*Session, error) {
	if session := l.open(); session != nil {
		return session, nil
	}
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return nil, errs.Errorf(errs.Unavailable, "no server was reached: %v", context.Cause(ctx))
	}
	if session := l.open(); session != nil {
		return session, nil
	}
	if l.ctx.Err() != nil {
		return nil, errs.Errorf(errs.Unavailable, "the connection to the server has been closed")
	}
	l.Move()
	return l.connect(ctx)
}

func (l *Link) open() *Session {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == nil || l.current.Closed() {
		return nil
	}
	return l.current
}

func (l *Link) connect(ctx context.Context) (*Session, error) {
	won := l.race(ctx, l.Servers())
	if won.err != nil {
		return nil, won.err
	}
	return l.adopt(won)
}

// adopt makes a connection the link's session. The caller has the turn.
func (l *Link) adopt(won attempt) (*Session, error) {
	interval := keepAlive
	if l.config.PingTimeout > 0 {
		interval = rareKeepAlive
	}
	session, err := newSession(won.conn, protocolSession, true, dialledServer, interval)
	if err != nil {
		return nil, err
	}
	l.config.Logger.Debug("connected", "server", won.address)
	serve := func(session *Session) { session.serve(l.ctx, l.config.Mux, l.config.Logger) }
	session.dialsBulk(l.config.TLS, serve)
	l.sessions.Go(func() { serve(session) })
	if l.config.PingTimeout > 0 {
		l.sessions.Go(func() { l.probe(session, won.address) })
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current, l.address = session, won.address
	return session, nil
}

type attempt struct {
	address string
	conn    net.Conn
	err     error
}

// race dials the servers in order, without waiting for a silent one, and keeps the first that answers.
func (l *Link) race(ctx context.Context, addresses []string) attempt {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	attempts := make(chan attempt)
	var won attempt
	var failures []string
	for running := 0; running > 0 || len(addresses) > 0 && ctx.Err() == nil; {
		var next <-chan time.Time
		if len(addresses) > 0 && ctx.Err() == nil {
			go func(address string) {
				conn, err := dial(ctx, address, l.config.TLS, protocolSession.propose)
				attempts <- attempt{address, conn, err}
			}(addresses[0])
			addresses, running, next = addresses[1:], running+1, time.After(dialStagger)
		}
		select {
		case <-next:
		case a := <-attempts:
			running--
			switch {
			case a.err != nil:
				failures = append(failures, a.err.Error())
			case won.conn == nil:
				won = a
				cancel()
			default:
				_ = a.conn.Close()
			}
		}
	}
	if won.conn == nil {
		won.err = errs.Errorf(errs.Unavailable, "no server can be reached: %s", cmp.Or(strings.Join(failures, "; "), "none was tried"))
	}
	return won
}
