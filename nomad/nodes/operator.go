package nodes

import (
	"context"

	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Drain starts to move a node's allocations away or, if drain is nil, stops doing so.
func (s *Service) Drain(ctx context.Context, id structs.NodeID, drain *structs.Drain, markEligible bool, meta map[string]string) (uint64, error) {
	if err := workload.ValidateDrain(drain, meta); err != nil {
		return 0, err
	}
	return leader.Index(s.cluster.Commit(ctx, &state.SetDrain{Node: id, Drain: drain, MarkEligible: markEligible, Meta: meta}))
}

// SetEligibility opens or closes a node to new work.
func (s *Service) SetEligibility(ctx context.Context, id structs.NodeID, eligible bool) (uint64, error) {
	return leader.Index(s.cluster.Commit(ctx, &state.SetEligibility{Node: id, Eligible: eligible}))
}

// Purge removes a down node, on an operator's word that it is off.
func (s *Service) Purge(ctx context.Context, id structs.NodeID) (uint64, error) {
	return leader.Index(s.cluster.Commit(ctx, &state.PurgeNode{Node: id}))
}

// SetOutOfService records an operator's word that a down node is off, or takes it back.
func (s *Service) SetOutOfService(ctx context.Context, id structs.NodeID, outOfService bool) (uint64, error) {
	return leader.Index(s.cluster.Commit(ctx, &state.SetOutOfService{Node: id, Undo: !outOfService}))
}
