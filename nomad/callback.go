package nomad

import (
	"context"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// callController has a node call its controller plugin. ErrUnavailable means that no call was made.
func (s *Server) callController(ctx context.Context, node structs.NodeID, call *structs.ControllerCall) (*structs.ControllerResult, error) {
	return callNode(ctx, s, node, wire.Controller, call)
}

// expandOnNode has a node grow its mount of a volume.
func (s *Server) expandOnNode(ctx context.Context, node structs.NodeID, call *structs.NodeExpandCall) error {
	_, err := callNode(ctx, s, node, wire.NodeExpand, call)
	return err
}

// Logs streams a task's output from its node.
func (s *Server) Logs(ctx context.Context, request *wire.LogsRequest, emit func(*wire.LogFrame) error) error {
	alloc := s.State().Snapshot().Alloc(request.Alloc)
	if alloc == nil {
		return errs.Errorf(errs.NotFound, "alloc not found")
	}
	return s.overRoute(ctx, alloc.Node, func(ctx context.Context, r *route, to wire.NodeAddress) error {
		if r.relayed {
			return wire.RelayedLogs.Call(ctx, r.session, &wire.Relay[wire.LogsRequest]{To: to, Request: *request}, emit)
		}
		return wire.Logs.Call(ctx, r.session, request, emit)
	})
}

func callNode[Request, Reply any](ctx context.Context, s *Server, id structs.NodeID, m rpc.Method[Request, Reply], request *Request) (reply *Reply, err error) {
	err = s.overRoute(ctx, id, func(ctx context.Context, r *route, to wire.NodeAddress) (err error) {
		if r.relayed {
			reply, err = wire.Relayed(m).Call(ctx, r.session, &wire.Relay[Request]{To: to, Request: *request})
		} else {
			reply, err = m.Call(ctx, r.session, request)
		}
		return err
	})
	return reply, err
}

// overRoute runs call with the way to a node, and cancels it if that way goes.
func (s *Server) overRoute(ctx context.Context, id structs.NodeID, call func(context.Context, *route, wire.NodeAddress) error) error {
	node := s.State().Snapshot().Node(id)
	if node == nil || node.Status == structs.NodeDown {
		return errs.Errorf(errs.Unavailable, "node %s is down", id.Short())
	}
	to := addressOf(node)
	r := s.routes.await(ctx, to)
	if r == nil {
		return errNotConnected(id)
	}
	ctx, cancel := whileBoth(ctx, r.ctx)
	defer cancel()
	return call(ctx, r, to)
}

func addressOf(node *structs.Node) wire.NodeAddress {
	return wire.NodeAddress{Node: node.ID, SecretHash: node.SecretHash}
}

func errNotConnected(id structs.NodeID) error {
	return errs.Errorf(errs.Unavailable, "node %s is not connected to a server", id.Short())
}

// hangUp ends the calls to a node that is down, and its session, wherever that is.
func (s *Server) hangUp(ctx context.Context, node wire.NodeAddress) {
	switch r := s.routes.drop(node); {
	case r == nil:
	case r.relayed:
		ctx, cancel := context.WithTimeout(ctx, routeWait)
		defer cancel()
		// If this is lost, keep-alives end the session.
		_, _ = wire.HangUp.Call(ctx, r.session, &node)
	default:
		r.session.Close()
	}
}

// handleRelays passes the leader's calls on to the nodes that are connected to this server.
func (s *Server) handleRelays() {
	handleRelay(s, wire.Controller)
	handleRelay(s, wire.NodeExpand)
	wire.RelayedLogs.Handle(s.mux, func(ctx context.Context, relay *wire.Relay[wire.LogsRequest], emit func(*wire.LogFrame) error) error {
		return s.relay(ctx, relay.To, func(ctx context.Context, node *rpc.Session) error {
			return wire.Logs.Call(ctx, node, &relay.Request, emit)
		})
	})
	handleFromServers(s, wire.HangUp, func(ctx context.Context, node *wire.NodeAddress) (*wire.Empty, error) {
		if r := s.routes.get(*node); r != nil && !r.relayed {
			s.hangUp(ctx, *node)
		}
		return nil, nil
	})
}

func handleRelay[Request, Reply any](s *Server, m rpc.Method[Request, Reply]) {
	wire.Relayed(m).Handle(s.mux, func(ctx context.Context, relay *wire.Relay[Request]) (reply *Reply, err error) {
		err = s.relay(ctx, relay.To, func(ctx context.Context, node *rpc.Session) (err error) {
			reply, err = m.Call(ctx, node, &relay.Request)
			return err
		})
		return reply, err
	})
}

func (s *Server) relay(ctx context.Context, to wire.NodeAddress, call func(context.Context, *rpc.Session) error) error {
	if err := fromServer(ctx); err != nil {
		return err
	}
	r := s.routes.get(to)
	if r == nil || r.relayed {
		return errNotConnected(to.Node)
	}
	ctx, cancel := whileBoth(ctx, r.ctx)
	defer cancel()
	return call(ctx, r.session)
}
