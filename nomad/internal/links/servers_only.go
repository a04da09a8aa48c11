package links

import (
	"context"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/structs/errs"
)

// FromServer refuses a call that a server did not make.
func FromServer(ctx context.Context) error {
	if !rpc.Caller(ctx).MayBeServer() {
		return errs.Errorf(errs.Denied, "only a server may make this call, and the caller's certificate is not a server's")
	}
	return nil
}

// Handle serves a method that only servers may call.
func Handle[Request, Reply any](mux *rpc.Mux, m rpc.Method[Request, Reply], serve func(context.Context, *Request) (*Reply, error)) {
	m.Handle(mux, func(ctx context.Context, request *Request) (*Reply, error) {
		if err := FromServer(ctx); err != nil {
			return nil, err
		}
		return serve(ctx, request)
	})
}
