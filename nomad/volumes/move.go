package volumes

import (
	"context"

	"github.com/google/uuid"

	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// PlanMove says what StartMove would do.
func (s *Service) PlanMove(request scheduler.MoveRequest) (*state.ReplacementPlan, error) {
	snap := s.cluster.Snapshot()
	cmd, err := s.moveCommand(snap, request)
	if err != nil {
		return nil, err
	}
	return cmd.Plan(snap, s.cluster.Now())
}

// StartMove begins a move, and gives it its ID. It does not wait for it.
func (s *Service) StartMove(ctx context.Context, request scheduler.MoveRequest) (key structs.ReplacementKey, _ error) {
	cmd, err := s.moveCommand(s.cluster.Snapshot(), request)
	if err != nil {
		return key, err
	}
	key = cmd.Key
	_, err = s.cluster.Commit(ctx, cmd)
	return key, err
}

func (s *Service) moveCommand(snap *state.Snapshot, request scheduler.MoveRequest) (*state.StartMove, error) {
	request.Key.ID, request.Keep = uuid.NewString(), s.settings.KeepReplaced
	return scheduler.PlanMove(snap, request, s.cluster.Now())
}

// LimitMove changes the limits of one that is under way.
func (s *Service) LimitMove(ctx context.Context, key structs.ReplacementKey, limits structs.MoveLimits) error {
	_, err := s.cluster.Commit(ctx, &state.LimitMove{Key: key, Limits: limits})
	return err
}
