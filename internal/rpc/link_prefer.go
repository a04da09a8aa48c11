package rpc

import (
	"context"
	"time"
)

const preferTimeout = 2 * time.Second

// Prefer moves the link to the server, if it is not there and the server can be
// reached. Only then does it end the present session, and the calls on it.
func (l *Link) Prefer(address string) {
	if l.isAt(address) {
		return
	}
	ctx, cancel := context.WithTimeout(l.ctx, preferTimeout)
	defer cancel()
	conn, err := dial(ctx, address, l.config.TLS, protocolSession.propose)
	if err != nil {
		l.config.Logger.Debug("cannot reach the preferred server", "server", address, "error", err)
		return
	}
	l.turn <- struct{}{}
	defer func() { <-l.turn }()
	if l.ctx.Err() != nil || l.isAt(address) {
		_ = conn.Close()
		return
	}
	l.Move()
	_, _ = l.adopt(attempt{address: address, conn: conn}) // after a failure, the next call dials
}

func (l *Link) isAt(address string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.current != nil && l.address == address
}
