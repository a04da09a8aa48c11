package nomad

import (
	"context"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// PutNamespace adds or replaces a namespace.
func (s *Server) PutNamespace(ctx context.Context, namespace *structs.Namespace) (uint64, error) {
	if err := namespace.Validate(); err != nil {
		return 0, err
	}
	return s.commitIndex(ctx, &state.PutNamespace{Namespace: *namespace})
}

// DeleteNamespace removes a namespace that holds nothing but finished work.
func (s *Server) DeleteNamespace(ctx context.Context, name string) (uint64, error) {
	return s.commitIndex(ctx, &state.DeleteNamespace{Name: name})
}
