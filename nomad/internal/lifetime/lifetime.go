// Package lifetime ties contexts and connections to the end of a context.
package lifetime

import (
	"context"
	"net"
)

// Both returns a context that ends with either, and has ctx's values.
func Both(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	detach := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() { detach(); cancel(nil) }
}

// boundConn is a connection that is closed when a context ends.
type boundConn struct {
	net.Conn
	detach func() bool
}

// Conn has the connection closed when the context ends.
func Conn(ctx context.Context, conn net.Conn) net.Conn {
	return &boundConn{conn, context.AfterFunc(ctx, func() { _ = conn.Close() })}
}

func (c *boundConn) Close() error {
	c.detach()
	return c.Conn.Close()
}
