package httpapi

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"
)

const (
	headerTimeout = 30 * time.Second
	idleTimeout   = 5 * time.Minute
	stopGrace     = time.Second
)

// Serve answers on the listeners, which are plain TCP, and on the server's
// tunnels. When ctx ends it closes them all and waits for every request.
func (a *API) Serve(ctx context.Context, listeners ...net.Listener) error {
	defer a.leader.CloseIdleConnections()
	group, ctx := errgroup.WithContext(ctx)
	conns := &connections{limit: a.config.Agent.Limits.HTTPMaxConnsPerClient, open: map[string]int{}, counted: map[net.Conn]string{}, hijacked: map[net.Conn]bool{}}
	defer conns.closed.Wait()

	if a.config.Server != nil {
		defer a.config.Server.Cluster().Subscribe(a.feed.Publish)()
		inner := a.httpServer(context.WithValue(ctx, tunnelledKey{}, true), a.mux, conns)
		group.Go(func() error {
			// The tunnels close when the server stops, which the agent learns from the server.
			_ = serveUntil(ctx, inner, a.config.Server.Router.Tunnels())
			return nil
		})
	}
	for _, listener := range listeners {
		outer := a.httpServer(ctx, a.guard(a.mux), conns)
		outer.ReadHeaderTimeout, outer.IdleTimeout, outer.ConnContext = headerTimeout, idleTimeout, conns.mark
		if a.config.TLS != nil {
			listener = tls.NewListener(listener, a.config.TLS)
			outer.ReadHeaderTimeout = a.config.Agent.Limits.HTTPSHandshakeTimeout
		}
		group.Go(func() error { return serveUntil(ctx, outer, listener) })
	}
	return group.Wait()
}

func (a *API) httpServer(ctx context.Context, handler http.Handler, conns *connections) *http.Server {
	return &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			defer conns.requestEnded(r)
			handler.ServeHTTP(w, r)
		}),
		MaxHeaderBytes: maxHeaderSize,
		BaseContext:    func(net.Listener) context.Context { return ctx },
		ConnContext:    withConn,
		ConnState:      conns.track,
		ErrorLog:       a.agent.Logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
	}
}

func serveUntil(ctx context.Context, server *http.Server, listener net.Listener) error {
	ctx, stop := context.WithCancel(ctx)
	var stopper sync.WaitGroup
	defer stopper.Wait()
	defer stop()
	stopper.Go(func() {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.Background(), stopGrace)
		defer cancel()
		if server.Shutdown(grace) != nil {
			_ = server.Close() // its only error is that of a listener, closed already
		}
	})
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

type (
	// tunnelledKey marks the context of a request that another agent passed on.
	tunnelledKey struct{}
	// excessKey marks the context of a connection beyond its client's limit.
	excessKey struct{}
	connKey   struct{}
)

func withConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// connections counts those that are open, by the client's IP address.
type connections struct {
	limit  int
	closed sync.WaitGroup

	mu   sync.Mutex
	open map[string]int
	// counted holds the connections that are in open.
	counted map[net.Conn]string
	// hijacked holds the websockets. The HTTP server forgets them, and each lasts as long as its handler.
	hijacked map[net.Conn]bool
}

func (c *connections) mark(ctx context.Context, conn net.Conn) context.Context {
	ctx = withConn(ctx, conn)
	host := hostOf(conn.RemoteAddr().String())
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.limit > 0 && c.open[host] >= c.limit {
		return context.WithValue(ctx, excessKey{}, true)
	}
	c.open[host]++
	c.counted[conn] = host
	return ctx
}

func (c *connections) track(conn net.Conn, state http.ConnState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch state {
	case http.StateNew:
		c.closed.Add(1)
	case http.StateHijacked:
		c.hijacked[conn] = true
	case http.StateClosed:
		c.forget(conn)
	}
}

func (c *connections) requestEnded(r *http.Request) {
	conn, _ := r.Context().Value(connKey{}).(net.Conn)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.hijacked[conn] {
		delete(c.hijacked, conn)
		c.forget(conn)
	}
}

func (c *connections) forget(conn net.Conn) {
	defer c.closed.Done()
	if host, ok := c.counted[conn]; ok {
		delete(c.counted, conn)
		if c.open[host]--; c.open[host] == 0 {
			delete(c.open, host)
		}
	}
}
