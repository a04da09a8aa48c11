package routing

import (
	"context"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/internal/lifetime"
	"github.com/pannier-io/pannier/nomad/internal/links"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/witness"
)

// CallController has a node call its controller plugin. errs.Unavailable means that no call was made.
func (rt *Router) CallController(ctx context.Context, node structs.NodeID, call *structs.ControllerCall) (*structs.ControllerResult, error) {
	return callNode(ctx, rt, node, wire.Controller, call)
}

// ExpandOnNode has a node grow its mount of a volume.
func (rt *Router) ExpandOnNode(ctx context.Context, node structs.NodeID, call *structs.NodeExpandCall) error {
	_, err := callNode(ctx, rt, node, wire.NodeExpand, call)
	return err
}

// Testify asks a witness about a silent node.
func (rt *Router) Testify(ctx context.Context, node structs.NodeID, question *witness.Question) (*witness.Testimony, error) {
	return callNode(ctx, rt, node, wire.Testify, question)
}

func callNode[Request, Reply any](ctx context.Context, rt *Router, id structs.NodeID, m rpc.Method[Request, Reply], request *Request) (reply *Reply, err error) {
	err = rt.OnNode(ctx, id, func(ctx context.Context, node rpc.Target) (err error) {
		reply, err = m.Call(ctx, node, request)
		return err
	})
	return reply, err
}

// OnNode runs call with the way to a node, through whichever server it is connected to, and cancels it if that way goes.
// Only the leader knows the way to every node. Any Stream or Duplex may be called, and the Methods in handleRelays.
func (rt *Router) OnNode(ctx context.Context, id structs.NodeID, call func(context.Context, rpc.Target) error) error {
	node := rt.server.Snapshot().Node(id)
	if node == nil || node.Status == structs.NodeDown {
		return errs.Errorf(errs.Unavailable, "node %s is down", id.Short())
	}
	to := AddressOf(node)
	r := rt.routes.await(ctx, to)
	if r == nil {
		return errNotConnected(id)
	}
	ctx, cancel := lifetime.Both(ctx, r.ctx)
	defer cancel()
	if r.relayed {
		return call(ctx, rpc.Via(r.session, to))
	}
	return call(ctx, r.session)
}

// AddressOf returns the key of the way to a node.
func AddressOf(node *structs.Node) wire.NodeAddress {
	return wire.NodeAddress{Node: node.ID, SecretHash: node.SecretHash}
}

func errNotConnected(id structs.NodeID) error {
	return errs.Errorf(errs.Unavailable, "node %s is not connected to a server", id.Short())
}

// HangUp ends the calls to a node that is down, and its session, wherever that is.
func (rt *Router) HangUp(ctx context.Context, node wire.NodeAddress) {
	switch r := rt.routes.drop(node); {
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
func (rt *Router) handleRelays() {
	rpc.RelayMethod(rt.mux, wire.Controller, rt.relay)
	rpc.RelayMethod(rt.mux, wire.NodeExpand, rt.relay)
	rpc.RelayMethod(rt.mux, wire.Pause, rt.relay)
	rpc.RelayMethod(rt.mux, wire.Resume, rt.relay)
	rpc.RelayMethod(rt.mux, wire.Testify, rt.relay)
	rpc.RelayStreams(rt.mux, rt.relay, string(wire.Logs))
	links.Handle(rt.mux, wire.HangUp, func(ctx context.Context, node *wire.NodeAddress) (*wire.Empty, error) {
		if r := rt.routes.get(*node); r != nil && !r.relayed {
			rt.HangUp(ctx, *node)
		}
		return nil, nil
	})
}

func (rt *Router) relay(ctx context.Context, to wire.NodeAddress, call func(context.Context, rpc.Target) error) error {
	if err := links.FromServer(ctx); err != nil {
		return err
	}
	r := rt.routes.get(to)
	if r == nil || r.relayed {
		return errNotConnected(to.Node)
	}
	ctx, cancel := lifetime.Both(ctx, r.ctx)
	defer cancel()
	return call(ctx, r.session)
}
