package rpc

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/rpc/rpctest"
	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/internal/tlsutil/tlstest"
	"github.com/pannier-io/pannier/structs/errs"
)

// stuck ends a wait that only a fault leaves unanswered.
const stuck = 8 * time.Second

func limited(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), stuck)
	t.Cleanup(cancel)
	return ctx
}

// bothEnds connects two agents, and returns the session at each. through may put something between them.
func bothEnds(t *testing.T, server *Server, dialer *Mux, through func(string) string) (dialled, accepted *Session) {
	const hello Method[note, note] = "hello"
	callers := make(chan *Session, 1)
	hello.Handle(server.Mux, func(ctx context.Context, n *note) (*note, error) { callers <- Caller(ctx); return n, nil })
	dialled, err := link(t, LinkConfig{Servers: []string{through(serve(t, server))}, Mux: dialer}).Session(t.Context())
	must.NoError(t, err)
	_, err = hello.Call(t.Context(), dialled, &note{})
	must.NoError(t, err)
	return dialled, <-callers
}

func directly(address string) string { return address }

// talkative answers calls, and has a stream and a tunnel that never end.
func talkative() *Mux {
	mux, text := saying("alive"), strings.Repeat("x", 32<<10)
	words.Handle(mux, func(_ context.Context, _ *note, emit func(*note) error) (err error) {
		for err == nil {
			err = emit(&note{text})
		}
		return err
	})
	pipe.Handle(mux, func(context.Context) (func(net.Conn), error) {
		return func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn); _ = conn.Close() }, nil
	})
	return mux
}

func firstWord(ctx context.Context, to Target) error {
	if err := words.Call(ctx, to, &note{}, func(*note) error { return io.EOF }); err != io.EOF { //nolint:errorlint // it is emit's own
		return err
	}
	return nil
}

func TestCallsPassASaturatedBulkConnection(t *testing.T) {
	download := func(ctx context.Context, to Target) {
		_ = words.Call(ctx, to, &note{}, func(*note) error { return nil })
	}
	upload := func(ctx context.Context, to Target) {
		conn, err := pipe.Dial(ctx, to)
		if err == nil {
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		}
		for err == nil {
			_, err = conn.Write(make([]byte, 32<<10))
		}
	}
	for name, c := range map[string]struct {
		saturate func(context.Context, Target)
		callBack bool
	}{"stream": {download, false}, "stream called back": {download, true}, "tunnel": {upload, false}} {
		t.Run(name, func(t *testing.T) {
			var proxy *rpctest.Proxy
			from, other := bothEnds(t, &Server{Mux: talkative()}, talkative(), func(address string) string {
				proxy = rpctest.NewProxy(t, func() string { return address })
				return proxy.Addr
			})
			if c.callBack {
				from, other = other, from
			}
			var saturating sync.WaitGroup
			defer saturating.Wait()
			defer from.Close()
			saturating.Go(func() { c.saturate(t.Context(), from) })
			<-proxy.Stalled
			for _, session := range []*Session{from, other} {
				_, err := echo.Call(limited(t), session, &note{})
				must.NoError(t, err)
			}
		})
	}
}

func TestBulkConnectionIsOpenedOnceAgainWhenLostAndEndsWithItsSession(t *testing.T) {
	dialled, accepted := bothEnds(t, &Server{Mux: talkative(), MaxSessionsPerAddress: 1}, talkative(), directly)
	must.Nil(t, dialled.bulk.open())
	var callers sync.WaitGroup
	for _, session := range []*Session{dialled, accepted, dialled, accepted} {
		callers.Go(func() { must.NoError(t, firstWord(t.Context(), session)) })
	}
	callers.Wait()

	first := accepted.bulk.open()
	dialled.bulk.open().Close()
	<-first.Done()
	must.NoError(t, firstWord(t.Context(), accepted))

	near, far := dialled.bulk.open(), accepted.bulk.open()
	_, err := getTicket.Call(t.Context(), near, &struct{}{})
	must.ErrorContains(t, err, "no method")
	accepted.Close()
	<-near.Done()
	<-far.Done()
}

func TestBulkConnectionNeedsItsSessionsTicketAndRole(t *testing.T) {
	authority := tlstest.NewAuthority(t)
	client, server := authority.Credentials(tlsutil.RoleClient), authority.Credentials(tlsutil.RoleServer)
	mux := &Mux{}
	words.Handle(mux, func(ctx context.Context, _ *note, _ func(*note) error) error {
		if Caller(ctx).MayBeServer() {
			return nil
		}
		return errs.Errorf(errs.Denied, "not a server")
	})
	address := serve(t, &Server{TLS: server, Mux: mux})
	must.Eq(t, errs.Denied, errs.ClassOf(firstWord(t.Context(), link(t, LinkConfig{Servers: []string{address}, TLS: client}))))
	session, err := link(t, LinkConfig{Servers: []string{address}, TLS: server}).Session(t.Context())
	must.NoError(t, err)
	must.NoError(t, firstWord(t.Context(), session))

	secret, err := session.askAboutBulk(t.Context(), getTicket)
	must.NoError(t, err)
	_, err = dialBulk(t.Context(), address, server, ticket{})
	must.ErrorContains(t, err, "not the server that has")
	_, err = dialBulk(t.Context(), address, client, secret)
	must.ErrorContains(t, err, "role")

	first := session.bulk.open()
	second, err := dialBulk(t.Context(), address, server, secret)
	must.NoError(t, err)
	defer second.Close()
	<-first.Done()
}

func TestBulkConnectionFindsItsServerBehindALoadBalancer(t *testing.T) {
	// A stream without end would use up the proxy's quota.
	brief := &Mux{}
	words.Handle(brief, func(_ context.Context, n *note, emit func(*note) error) error { return emit(n) })
	servers := []string{serve(t, &Server{Mux: brief}), serve(t, &Server{}), serve(t, &Server{})}
	var turn atomic.Int32
	balancer := rpctest.NewProxy(t, func() string { return servers[int(turn.Add(1)-1)%len(servers)] })
	must.NoError(t, firstWord(t.Context(), link(t, LinkConfig{Servers: []string{balancer.Addr}})))
}

func TestStreamsShareTheSessionOfAnAgentWithNoBulkConnections(t *testing.T) {
	for _, oldDials := range []bool{true, false} {
		dialled, accepted := bothEnds(t, &Server{Mux: talkative()}, talkative(), directly)
		old, upgraded := accepted, dialled
		if oldDials {
			old, upgraded = upgraded, old
		}
		clear(old.builtin.handlers)
		must.NoError(t, firstWord(t.Context(), upgraded))
		must.Nil(t, upgraded.bulk.open())
	}
}
