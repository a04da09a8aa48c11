package jobs

import (
	"cmp"
	"context"
	"fmt"

	"github.com/google/uuid"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Launched is the job that a launch has made. Its Eval is empty if an earlier dispatch with the same token did.
type Launched struct {
	Job  *workload.Job
	Eval structs.EvalID
}

// Dispatch launches a parameterized job. The prefix, which goes into the new job's ID, and the priority may be zero.
func (s *Service) Dispatch(ctx context.Context, parent structs.JobKey, with workload.Launch, prefix string, priority int) (Launched, error) {
	if err := cmp.Or(structs.Optional(structs.ValidateID, "IdPrefixTemplate", prefix), workload.ValidatePriority(cmp.Or(priority, 1))); err != nil {
		return Launched{}, err
	}
	if prefix != "" {
		prefix += "-"
	}
	id := fmt.Sprintf("%s/dispatch-%s%d-%.8s", parent.ID, prefix, s.cluster.Now().Unix(), uuid.NewString())
	return s.launch(ctx, &state.LaunchJob{Parent: parent, ID: id, Dispatch: &with, Priority: priority})
}

// Force launches a periodic job now, whatever else of it runs.
func (s *Service) Force(ctx context.Context, parent structs.JobKey) (Launched, error) {
	return s.launch(ctx, &state.LaunchJob{Parent: parent, ID: (&workload.Job{ID: parent.ID}).PeriodicID(s.cluster.Now())})
}

func (s *Service) launch(ctx context.Context, cmd *state.LaunchJob) (Launched, error) {
	cmd.Eval = structs.EvalID(uuid.NewString())
	changes, err := s.cluster.Commit(ctx, cmd)
	if err != nil {
		return Launched{}, err
	}
	if len(changes.Jobs) > 0 {
		return Launched{changes.Jobs[0].After, cmd.Eval}, nil
	}
	if earlier := s.cluster.Snapshot().DispatchedWith(cmd.Parent, cmd.Dispatch.Token); earlier != nil {
		return Launched{Job: earlier}, nil
	}
	return Launched{}, errs.Errorf(errs.Conflict, "the job that had that token has just been removed")
}
