package nodes

import (
	"context"

	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// PutPool describes a node pool.
func (s *Service) PutPool(ctx context.Context, pool *structs.NodePool) (uint64, error) {
	if err := pool.Validate(); err != nil {
		return 0, err
	}
	return leader.Index(s.cluster.Commit(ctx, &state.PutNodePool{Pool: *pool}))
}

// DeletePool removes one that nothing uses.
func (s *Service) DeletePool(ctx context.Context, name string) (uint64, error) {
	return leader.Index(s.cluster.Commit(ctx, &state.DeleteNodePool{Name: name}))
}
