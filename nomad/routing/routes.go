package routing

import (
	"context"
	"sync"
	"time"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/internal/notify"
	"github.com/pannier-io/pannier/structs/errs"
)

// routeWait is how long a call waits for a node to get in touch, as it does just after an election.
const routeWait = 2 * time.Second

var errRouteGone = errs.Errorf(errs.Uncertain, "the node's connection has gone")

// route is the session on which a node's latest call arrived.
type route struct {
	session *rpc.Session
	// relayed is true if the session leads to the server that the node is connected to.
	relayed bool
	// ctx ends when the route is replaced or dropped, and ends the calls on it.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

// routes knows the way back to each node. The key holds the hash of the secret
// that the caller gave, so a caller with the wrong one is never called back.
type routes struct {
	changed notify.Broadcast

	mu    sync.Mutex
	known map[wire.NodeAddress]*route
}

func newRoutes() *routes { return &routes{known: map[wire.NodeAddress]*route{}} }

func (rs *routes) note(node wire.NodeAddress, session *rpc.Session, relayed bool) {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	old := rs.known[node]
	if session.Closed() || old != nil && old.session == session {
		return
	}
	if old != nil {
		old.cancel(errRouteGone)
	}
	r := &route{session: session, relayed: relayed}
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	rs.known[node] = r
	rs.changed.Raise()
}

// get returns an open route, or nil.
func (rs *routes) get(node wire.NodeAddress) *route {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if r := rs.known[node]; r != nil && !r.session.Closed() {
		return r
	}
	return nil
}

func (rs *routes) count() int {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	return len(rs.known)
}

// await is get, with a short wait.
func (rs *routes) await(ctx context.Context, node wire.NodeAddress) *route {
	if r := rs.get(node); r != nil {
		return r
	}
	ctx, cancel := context.WithTimeout(ctx, routeWait)
	defer cancel()
	for {
		changed := rs.changed.Next()
		if r := rs.get(node); r != nil {
			return r
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

// drop forgets the node's route, and returns it if there was one.
func (rs *routes) drop(node wire.NodeAddress) *route {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	r := rs.known[node]
	if r != nil {
		r.cancel(errRouteGone)
		delete(rs.known, node)
	}
	return r
}

// sweep forgets the routes whose sessions have ended.
func (rs *routes) sweep() {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for node, r := range rs.known {
		if r.session.Closed() {
			r.cancel(errRouteGone)
			delete(rs.known, node)
		}
	}
}
