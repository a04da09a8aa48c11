// Package namespaces adds and removes namespaces.
package namespaces

import (
	"context"

	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// Service serves the requests about namespaces.
type Service struct{ cluster leader.Cluster }

// New returns the service of one server.
func New(cluster leader.Cluster) *Service { return &Service{cluster} }

// Put adds or replaces a namespace.
func (s *Service) Put(ctx context.Context, namespace *structs.Namespace) (uint64, error) {
	if err := namespace.Validate(); err != nil {
		return 0, err
	}
	return leader.Index(s.cluster.Commit(ctx, &state.PutNamespace{Namespace: *namespace}))
}

// Delete removes a namespace that holds nothing but finished work.
func (s *Service) Delete(ctx context.Context, name string) (uint64, error) {
	return leader.Index(s.cluster.Commit(ctx, &state.DeleteNamespace{Name: name}))
}
