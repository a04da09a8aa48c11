package routing

import (
	"context"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/internal/lifetime"
	"github.com/pannier-io/pannier/nomad/internal/links"
	"github.com/pannier-io/pannier/nomad/leader"
)

// NodeStream is a stream that a node may call on any server, and that the leader serves. It ends if the leader changes.
type NodeStream[Request, Item any] struct {
	Stream   rpc.Stream[Request, Item]
	Identity func(*Request) wire.Identity
	Serve    func(ctx context.Context, term leader.Term, request *Request, emit func(*Item) error) error
}

// Handle serves the stream, to nodes and to the servers that forward their calls.
func (s NodeStream[Request, Item]) Handle(rt *Router) {
	forwarded := "Leader." + s.Stream
	s.Stream.Handle(rt.mux, func(ctx context.Context, request *Request, emit func(*Item) error) error {
		if err := checkCertificate(rt.server.Snapshot(), rpc.Caller(ctx).CertifiedNode(), s.Identity(request).Node); err != nil {
			return err
		}
		// The outcome is kept from WithLeader, whose repeat would add a second stream to a part of the first.
		var outcome error
		if err := rt.server.WithLeader(ctx, func(t leader.Term) error {
			outcome = s.here(ctx, t, request, emit)
			return nil
		}, func(l leader.Remote) error {
			ctx, cancel := lifetime.Both(ctx, l.Context)
			defer cancel()
			outcome = forwarded.Call(ctx, rt.links.To(l.Address), request, emit)
			return nil
		}); err != nil {
			return err
		}
		return outcome
	})
	forwarded.Handle(rt.mux, func(ctx context.Context, request *Request, emit func(*Item) error) error {
		if err := links.FromServer(ctx); err != nil {
			return err
		}
		return rt.asLeader(ctx, func(t leader.Term) error { return s.here(ctx, t, request, emit) })
	})
}

func (s NodeStream[Request, Item]) here(ctx context.Context, t leader.Term, request *Request, emit func(*Item) error) error {
	ctx, cancel := lifetime.Both(ctx, t.Context())
	defer cancel()
	return s.Serve(ctx, t, request, emit)
}
