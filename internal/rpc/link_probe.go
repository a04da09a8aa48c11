package rpc

import (
	"context"
	"slices"
	"sync"
	"time"
)

// probe pings the session's server until the session ends. A server that has lost
// power sends no reset, so a call that waits for a change would not notice.
func (l *Link) probe(session *Session, address string) {
	for !closesWithin(session.Done(), l.config.PingTimeout/2) {
		if !l.needsPings(address) {
			continue
		}
		unanswered, answer := context.WithCancel(l.ctx)
		var ping sync.WaitGroup
		ping.Go(func() {
			defer answer()
			_, _ = session.streams.Ping()
		})
		if !closesWithin(unanswered.Done(), l.config.PingTimeout) {
			l.leave(unanswered, session, address)
		}
		ping.Wait()
	}
}

// leave moves to another server, if one answers before the context ends. If none does, the silence may be this end's own.
func (l *Link) leave(ctx context.Context, session *Session, address string) {
	won := l.race(ctx, slices.DeleteFunc(l.Servers(), func(other string) bool { return other == address }))
	if won.err != nil {
		return
	}
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
		if l.open() == session {
			l.config.Logger.Debug("leaving a silent server", "server", address)
			l.Move()
			_, _ = l.adopt(won) // after a failure, the next call dials
			return
		}
	case <-ctx.Done():
	}
	_ = won.conn.Close()
}

func closesWithin(done <-chan struct{}, within time.Duration) bool {
	select {
	case <-done:
		return true
	case <-time.After(within):
		return false
	}
}
