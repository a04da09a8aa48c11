package rpc

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/shoenig/test/must"
	"go.uber.org/goleak"

	"github.com/pannier-io/pannier/structs/errs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type note struct{ Text string }

const (
	echo  Method[note, note] = "echo"
	words Stream[note, note] = "words"
	pipe  Tunnel             = "pipe"
)

func listen(t testing.TB) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func serve(t testing.TB, server *Server) string {
	listener := listen(t)
	done := make(chan struct{})
	go func() { server.Serve(t.Context(), listener); close(done) }()
	t.Cleanup(func() { <-done })
	return listener.Addr().String()
}

func link(t testing.TB, config LinkConfig) *Link {
	l := NewLink(config)
	t.Cleanup(l.Close)
	return l
}

func linkTo(t testing.TB, mux *Mux) *Link {
	return link(t, LinkConfig{Servers: []string{serve(t, &Server{Mux: mux})}})
}

func answering(answer func(context.Context, *note) (*note, error)) *Mux {
	mux := &Mux{}
	echo.Handle(mux, answer)
	return mux
}

func saying(text string) *Mux {
	return answering(func(context.Context, *note) (*note, error) { return &note{text}, nil })
}

func TestCallsGoBothWays(t *testing.T) {
	address := serve(t, &Server{Mux: answering(func(ctx context.Context, n *note) (*note, error) {
		return echo.Call(ctx, Caller(ctx), n)
	})})
	l := link(t, LinkConfig{Servers: []string{address}, Mux: answering(func(_ context.Context, n *note) (*note, error) { return n, nil })})
	large := strings.Repeat("x", 1<<20)
	reply, err := echo.Call(t.Context(), l, &note{large})
	must.NoError(t, err)
	must.True(t, reply.Text == large)
}

func TestErrorsKeepTheirClass(t *testing.T) {
	sent := &errs.Error{Class: errs.Final, Reason: errs.ReasonInUse, Message: "no"}
	l := linkTo(t, answering(func(_ context.Context, n *note) (*note, error) {
		if n.Text == "panic" {
			panic("boom")
		}
		return nil, sent
	}))
	_, err := echo.Call(t.Context(), l, &note{"panic"})
	must.Eq(t, errs.Uncertain, errs.ClassOf(err))
	_, err = echo.Call(t.Context(), l, &note{})
	must.Eq(t, sent, errs.AsError(err))
	_, err = Method[note, note]("missing").Call(t.Context(), l, &note{})
	must.Eq(t, errs.Unavailable, errs.ClassOf(err))
	_, err = echo.Call(t.Context(), l, &note{strings.Repeat("x", maxMessageSize)})
	must.Eq(t, errs.Invalid, errs.ClassOf(err))
}

func TestCancellationCrosses(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	l := linkTo(t, answering(func(ctx context.Context, _ *note) (*note, error) {
		cancel()
		<-ctx.Done()
		close(ended)
		return nil, ctx.Err()
	}))
	_, err := echo.Call(ctx, l, &note{})
	must.Eq(t, errs.Uncertain, errs.ClassOf(err))
	<-ended
	_, err = echo.Call(ctx, l, &note{})
	must.Eq(t, errs.Unavailable, errs.ClassOf(err))
}

func TestDroppedSessionIsUncertainThenUnavailable(t *testing.T) {
	session, err := linkTo(t, answering(func(ctx context.Context, n *note) (*note, error) {
		Caller(ctx).Close()
		return n, nil
	})).Session(t.Context())
	must.NoError(t, err)
	_, err = echo.Call(t.Context(), session, &note{})
	must.Eq(t, errs.Uncertain, errs.ClassOf(err))
	_, err = echo.Call(t.Context(), session, &note{})
	must.Eq(t, errs.Unavailable, errs.ClassOf(err))
}

func TestStreamEndsWhenEitherSideDoes(t *testing.T) {
	mux, ended := &Mux{}, make(chan error, 2)
	words.Handle(mux, func(_ context.Context, n *note, emit func(*note) error) (err error) {
		defer func() { ended <- err }()
		for sent := 0; err == nil && (sent < 3 || n.Text == "endless"); sent++ {
			err = emit(n)
		}
		return err
	})
	l := linkTo(t, mux)
	var got string
	must.NoError(t, words.Call(t.Context(), l, &note{"a"}, func(n *note) error { got += n.Text; return nil }))
	must.Eq(t, "aaa", got)
	must.NoError(t, <-ended)

	enough := errors.New("enough")
	must.ErrorIs(t, words.Call(t.Context(), l, &note{"endless"}, func(*note) error { return enough }), enough)
	must.Error(t, <-ended)
}

func TestTunnelCarriesBytesThroughARelay(t *testing.T) {
	far, near := &Mux{}, &Mux{}
	pipe.Handle(far, func(context.Context) (func(net.Conn), error) {
		return func(conn net.Conn) { _, _ = io.CopyN(conn, conn, 5); _ = conn.Close() }, nil
	})
	onward := linkTo(t, far)
	pipe.Handle(near, func(ctx context.Context) (func(net.Conn), error) {
		next, err := pipe.Dial(ctx, onward)
		return func(conn net.Conn) { Splice(conn, next) }, err
	})
	conn, err := pipe.Dial(t.Context(), linkTo(t, near))
	must.NoError(t, err)
	defer conn.Close()
	_, err = io.WriteString(conn, "hello")
	must.NoError(t, err)
	got, err := io.ReadAll(conn)
	must.NoError(t, err)
	must.Eq(t, "hello", string(got))
}

func TestLinkPassesOverSilentServersAndMoves(t *testing.T) {
	silent := listen(t).Addr().String()
	l := link(t, LinkConfig{Servers: []string{silent, serve(t, &Server{Mux: saying("a")})}})
	reply, err := echo.Call(t.Context(), l, &note{})
	must.NoError(t, err)
	must.Eq(t, "a", reply.Text)

	l.SetServers([]string{serve(t, &Server{Mux: saying("b")})})
	l.Move()
	reply, err = echo.Call(t.Context(), l, &note{})
	must.NoError(t, err)
	must.Eq(t, "b", reply.Text)
}

func TestSessionsPerAddressAreLimited(t *testing.T) {
	config := LinkConfig{Servers: []string{serve(t, &Server{MaxSessionsPerAddress: 1})}}
	_, err := link(t, config).Session(t.Context())
	must.NoError(t, err)
	_, err = link(t, config).Session(t.Context())
	must.ErrorContains(t, err, "rpc_max_conns_per_client")
	must.Eq(t, errs.Unavailable, errs.ClassOf(err))
}
