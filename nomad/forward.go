package nomad

import (
	"context"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/errs"
)

// nodeCall is a method that a node may call on any server, and that the leader serves.
type nodeCall[Request, Reply any] struct {
	method   rpc.Method[Request, Reply]
	identity func(*Request) wire.Identity
	serve    func(*term, context.Context, *Request) (*Reply, error)
	// interrupted, if set, gives the reply to a call that a change of leader cut
	// short. Otherwise the call is repeated on the next leader.
	interrupted func(*Request) *Reply
}

func (c nodeCall[Request, Reply]) handle(s *Server) {
	c.method.Handle(s.mux, func(ctx context.Context, request *Request) (*Reply, error) {
		return c.noteRoute(ctx, s, request, false, c.fromNode)
	})
	handleFromServers(s, wire.Forwarded(c.method), func(ctx context.Context, request *Request) (*Reply, error) {
		return c.noteRoute(ctx, s, request, true, c.fromFollower)
	})
}

// noteRoute remembers the way back to the caller, unless it turns out not to be a node. An agent
// that is not the node's present one must not draw its calls, and is remembered only once it has been accepted.
func (c nodeCall[Request, Reply]) noteRoute(ctx context.Context, s *Server, request *Request, relayed bool,
	next func(context.Context, *Server, *Request) (*Reply, error),
) (*Reply, error) {
	identity := c.identity(request)
	if err := validateIdentity(identity); err != nil {
		return nil, err
	}
	address := identity.Address()
	known := s.State().Snapshot().Node(identity.Node)
	present := known == nil || known.RunBy(identity.Run)
	if present {
		s.routes.note(address, rpc.Caller(ctx), relayed)
	}
	reply, err := next(ctx, s, request)
	if !present && err == nil && c.interrupted == nil {
		s.routes.note(address, rpc.Caller(ctx), relayed)
	}
	if class := errs.ClassOf(err); class == errs.Denied || class == errs.NotFound {
		if node := s.State().Snapshot().Node(identity.Node); node == nil || addressOf(node) != address {
			s.routes.drop(address)
		}
	}
	return reply, err
}

func (c nodeCall[Request, Reply]) fromNode(ctx context.Context, s *Server, request *Request) (reply *Reply, err error) {
	err = s.withLeader(ctx, func(t *term) (err error) {
		reply, err = c.here(ctx, t, request)
		return err
	}, func(l *leader) (err error) {
		reply, err = c.there(ctx, s, l, request)
		return err
	})
	return reply, err
}

func (c nodeCall[Request, Reply]) fromFollower(ctx context.Context, s *Server, request *Request) (reply *Reply, err error) {
	err = s.asLeader(ctx, func(t *term) (err error) {
		reply, err = c.here(ctx, t, request)
		return err
	})
	return reply, err
}

func (c nodeCall[Request, Reply]) here(ctx context.Context, t *term, request *Request) (*Reply, error) {
	ctx, cancel := whileBoth(ctx, t.ctx)
	defer cancel()
	return c.serve(t, ctx, request)
}

func (c nodeCall[Request, Reply]) there(ctx context.Context, s *Server, l *leader, request *Request) (*Reply, error) {
	ctx, cancel := whileBoth(ctx, l.ctx)
	defer cancel()
	reply, err := wire.Forwarded(c.method).Call(ctx, s.links.to(l.address), request)
	switch {
	case errs.ClassOf(err) != errs.Uncertain:
		return reply, err
	case c.interrupted != nil:
		return c.interrupted(request), nil
	}
	// A node's calls may all be repeated, so it need not know that this one was sent.
	return nil, errs.Errorf(errs.Unavailable, "%v", err)
}
