package rpc

import (
	"context"
	"io"
	"net"
	"sync"

	"github.com/pannier-io/pannier/structs/errs"
)

// Tunnel names a call that turns into a raw connection. It goes on the bulk connection.
type Tunnel string

// Dial opens the tunnel. The context bounds only the opening. Nothing has
// passed through a tunnel that fails to open, so no error is uncertain.
func (t Tunnel) Dial(ctx context.Context, to Target) (net.Conn, error) {
	c, err := startBulk(ctx, to, string(t), nil)
	if err == nil {
		if _, err = receive[struct{}](ctx, c); err == nil && !c.detach() {
			err = c.lost(ctx, ctx.Err())
		}
		if err == nil {
			return newTunnelConn(c.stream), nil
		}
		c.close()
	}
	if errs.ClassOf(err) == errs.Uncertain {
		return nil, errs.Errorf(errs.Unavailable, "%v", err)
	}
	return nil, err
}

// Handle serves the tunnel. open either refuses it, or returns a function that
// takes the connection. The tunnel lasts until that is closed, which may be after the function returns.
func (t Tunnel) Handle(mux *Mux, open func(context.Context) (func(net.Conn), error)) {
	mux.add(string(t), func(ctx context.Context, stream net.Conn) (*frame, error) {
		if _, err := readRequest[struct{}](stream); err != nil {
			return nil, err
		}
		take, err := open(ctx)
		if err != nil {
			return nil, err
		}
		// If this fails, so does the taker's first read.
		_ = writeFrame(stream, frameEnd, nil)
		conn := newTunnelConn(stream)
		take(conn)
		select {
		case <-conn.closed:
		case <-ctx.Done():
		}
		return nil, nil
	})
}

// tunnelConn is a stream whose Close also ends reads and writes that are under way, as a socket's does.
type tunnelConn struct {
	net.Conn
	once   sync.Once
	closed chan struct{}
}

func newTunnelConn(stream net.Conn) *tunnelConn {
	return &tunnelConn{Conn: stream, closed: make(chan struct{})}
}

func (c *tunnelConn) Close() error {
	c.once.Do(func() { close(c.closed) })
	_ = c.SetDeadline(expired)
	return c.Conn.Close()
}

// Splice copies both ways until either connection ends, and closes both.
func Splice(a, b io.ReadWriteCloser) {
	var copies sync.WaitGroup
	for _, pair := range [][2]io.ReadWriteCloser{{a, b}, {b, a}} {
		copies.Go(func() {
			_, _ = io.Copy(pair[0], pair[1])
			_, _ = a.Close(), b.Close()
		})
	}
	copies.Wait()
}

// Inbox is a net.Listener for connections that something else accepted.
type Inbox struct {
	addr   net.Addr
	conns  chan net.Conn
	once   sync.Once
	closed chan struct{}
}

// NewInbox returns an inbox that gives addr as its address.
func NewInbox(addr net.Addr) *Inbox {
	return &Inbox{addr: addr, conns: make(chan net.Conn), closed: make(chan struct{})}
}

// Deliver waits for Accept to take the connection, and closes it if the wait ends otherwise.
func (i *Inbox) Deliver(ctx context.Context, conn net.Conn) {
	select {
	case i.conns <- conn:
		return
	case <-i.closed:
	case <-ctx.Done():
	}
	_ = conn.Close()
}

// Accept returns the next connection.
func (i *Inbox) Accept() (net.Conn, error) {
	select {
	case conn := <-i.conns:
		return conn, nil
	case <-i.closed:
		return nil, net.ErrClosed
	}
}

// Close ends Accept and Deliver.
func (i *Inbox) Close() error {
	i.once.Do(func() { close(i.closed) })
	return nil
}

// Addr returns the address that the inbox was given.
func (i *Inbox) Addr() net.Addr { return i.addr }
