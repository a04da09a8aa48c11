package routing

import (
	"context"
	"crypto/subtle"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/internal/lifetime"
	"github.com/pannier-io/pannier/nomad/internal/links"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// NodeCall is a method that a node may call on any server, and that the leader serves.
type NodeCall[Request, Reply any] struct {
	Method   rpc.Method[Request, Reply]
	Identity func(*Request) wire.Identity
	Serve    func(context.Context, leader.Term, *Request) (*Reply, error)
	// Interrupted, if set, gives the reply to a call that a change of leader cut
	// short. Otherwise the call is repeated on the next leader.
	Interrupted func(*Request) *Reply
	// Certified, if set, returns the field in which the leader is told whether the caller's certificate names its node.
	Certified func(*Request) *bool
}

// Handle serves the method, to nodes and to the servers that forward their calls.
func (c NodeCall[Request, Reply]) Handle(rt *Router) {
	c.Method.Handle(rt.mux, func(ctx context.Context, request *Request) (*Reply, error) {
		certified := rpc.Caller(ctx).CertifiedNode()
		if err := checkCertificate(rt.server.Snapshot(), certified, c.Identity(request).Node); err != nil {
			return nil, err
		}
		if c.Certified != nil {
			*c.Certified(request) = certified != ""
		}
		return c.noteRoute(ctx, rt, request, false, c.fromNode)
	})
	links.Handle(rt.mux, wire.Forwarded(c.Method), func(ctx context.Context, request *Request) (*Reply, error) {
		return c.noteRoute(ctx, rt, request, true, c.fromFollower)
	})
}

// noteRoute remembers the way back to the caller, unless it turns out not to be a node. An agent
// that is not the node's present one must not draw its calls, and is remembered only once it has been accepted.
func (c NodeCall[Request, Reply]) noteRoute(ctx context.Context, rt *Router, request *Request, relayed bool,
	next func(context.Context, *Router, *Request) (*Reply, error),
) (*Reply, error) {
	identity := c.Identity(request)
	if err := validateIdentity(identity); err != nil {
		return nil, err
	}
	address := identity.Address()
	known := rt.server.Snapshot().Node(identity.Node)
	present := known == nil || known.RunBy(identity.Run)
	if present {
		rt.routes.note(address, rpc.Caller(ctx), relayed)
	}
	reply, err := next(ctx, rt, request)
	if !present && err == nil && c.Interrupted == nil {
		rt.routes.note(address, rpc.Caller(ctx), relayed)
	}
	if class := errs.ClassOf(err); class == errs.Denied || class == errs.NotFound {
		if node := rt.server.Snapshot().Node(identity.Node); node == nil || AddressOf(node) != address {
			rt.routes.drop(address)
		}
	}
	return reply, err
}

func (c NodeCall[Request, Reply]) fromNode(ctx context.Context, rt *Router, request *Request) (reply *Reply, err error) {
	node := c.Identity(request).Node
	err = rt.server.WithLeader(ctx, func(t leader.Term) (err error) {
		rt.awaitTurn(ctx, node, t.Start())
		reply, err = c.here(ctx, t, request)
		return err
	}, func(l leader.Remote) (err error) {
		rt.awaitTurn(ctx, node, l.Since)
		reply, err = c.there(ctx, rt, l, request)
		return err
	})
	return reply, err
}

func (c NodeCall[Request, Reply]) fromFollower(ctx context.Context, rt *Router, request *Request) (reply *Reply, err error) {
	err = rt.asLeader(ctx, func(t leader.Term) (err error) {
		reply, err = c.here(ctx, t, request)
		return err
	})
	return reply, err
}

func (c NodeCall[Request, Reply]) here(ctx context.Context, t leader.Term, request *Request) (*Reply, error) {
	ctx, cancel := lifetime.Both(ctx, t.Context())
	defer cancel()
	return c.Serve(ctx, t, request)
}

func (c NodeCall[Request, Reply]) there(ctx context.Context, rt *Router, l leader.Remote, request *Request) (*Reply, error) {
	ctx, cancel := lifetime.Both(ctx, l.Context)
	defer cancel()
	reply, err := wire.Forwarded(c.Method).Call(ctx, rt.links.To(l.Address), request)
	switch {
	case errs.ClassOf(err) != errs.Uncertain:
		return reply, err
	case c.Interrupted != nil:
		return c.Interrupted(request), nil
	}
	// A node's calls may all be repeated, so it need not know that this one was sent.
	return nil, errs.Errorf(errs.Unavailable, "%v", err)
}

// checkCertificate refuses a caller whose certificate names another node than the one that it speaks for, or a purged one.
func checkCertificate(snap *state.Snapshot, certified, speaksFor structs.NodeID) error {
	switch certified {
	case "":
		return nil
	case speaksFor:
		return snap.CheckNotRevoked(certified)
	}
	return errs.Errorf(errs.Denied, "the agent is node %.8s, and its certificate is for node %s: run `pannier cluster join` on its machine", speaksFor, certified.Short())
}

func validateIdentity(identity wire.Identity) error {
	if identity.Secret == "" {
		return errs.Errorf(errs.Invalid, "the node's secret is required")
	}
	return structs.ValidateID("node ID", string(identity.Node))
}

// Authenticate returns the node that the caller has proved to be.
func Authenticate(snap *state.Snapshot, identity wire.Identity) (*structs.Node, error) {
	node := snap.Node(identity.Node)
	switch {
	case node == nil:
		return nil, errs.Errorf(errs.NotFound, "node %s is not registered", identity.Node)
	case subtle.ConstantTimeCompare([]byte(node.SecretHash), []byte(structs.HashSecret(identity.Secret))) != 1:
		return nil, errs.Errorf(errs.Denied, "node %s is registered with another secret", identity.Node)
	case !node.RunBy(identity.Run):
		return nil, errs.Errorf(errs.NotFound, "another agent has registered as node %s", identity.Node)
	}
	return node, nil
}
