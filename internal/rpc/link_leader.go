package rpc

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"
)

// watchPause is the least wait before a link asks another server about its own.
const watchPause = 2 * time.Second

// NextLeader asks a server who leads, and waits for the answer to differ from known.
type NextLeader func(ctx context.Context, server Target, known string) (address string, err error)

// WatchLeader keeps a call open to a follower while the link is at the leader, and moves the link as soon as that names
// another. The link sends no pings meanwhile, as those of all nodes would keep the leader busy. It returns when the context ends.
func (l *Link) WatchLeader(ctx context.Context, next NextLeader) {
	for !closesWithin(ctx.Done(), watchPause+rand.N(watchPause)) {
		l.watchOneLeader(ctx, next)
	}
}

func (l *Link) watchOneLeader(ctx context.Context, next NextLeader) {
	l.mu.Lock()
	// Only these have one name each, so that none of the others is the leader itself.
	own, others := l.address, slices.Clone(l.learned)
	l.mu.Unlock()
	if !slices.Contains(others, own) {
		return
	}
	others = slices.DeleteFunc(others, func(address string) bool { return address == own })
	rand.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	follower := NewLink(LinkConfig{Servers: others, TLS: l.config.TLS})
	defer follower.Close()
	if leader, err := next(ctx, follower, ""); err != nil || leader != own {
		return
	}
	l.setWatched(own)
	leader, err := next(ctx, follower, own)
	l.setWatched("")
	if err == nil && l.isAt(own) {
		l.config.Logger.Debug("leaving a deposed server", "server", own)
		l.Prefer(leader)
	}
}

func (l *Link) setWatched(address string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watched = address
}

// needsPings is false for a server that a follower watches, and for a cluster's only one.
func (l *Link) needsPings(address string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.watched != address && !slices.Equal(l.learned, []string{address})
}
