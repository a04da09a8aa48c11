package volumes

import (
	"context"

	"github.com/google/uuid"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// PlanRestore says what StartRestore would do.
func (s *Service) PlanRestore(cmd state.StartRestore) (*state.ReplacementPlan, error) {
	return s.completed(cmd).Plan(s.cluster.Snapshot(), s.cluster.Now())
}

// StartRestore begins a restore or a verification, and gives it its ID. It does not wait for it.
func (s *Service) StartRestore(ctx context.Context, cmd state.StartRestore) (structs.ReplacementKey, error) {
	start := s.completed(cmd)
	key := start.Key
	_, err := s.cluster.Commit(ctx, start)
	return key, err
}

func (s *Service) completed(cmd state.StartRestore) *state.StartRestore {
	cmd.Key.ID, cmd.Keep = uuid.NewString(), s.settings.KeepReplaced
	return &cmd
}

// CancelReplacement gives up on a restore, a verification or a move that has not swapped yet.
func (s *Service) CancelReplacement(ctx context.Context, key structs.ReplacementKey) error {
	_, err := s.cluster.Commit(ctx, &state.CancelReplacement{Key: key})
	return err
}
