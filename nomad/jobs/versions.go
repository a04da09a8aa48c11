package jobs

import (
	"context"
	"crypto/rand"

	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/workload"
)

// Preview says what submitting the job would do, and changes nothing.
func (s *Service) Preview(ctx context.Context, snap *state.Snapshot, job *workload.Job, options RegisterOptions) (_ scheduler.Preview, warnings []string, err error) {
	if old := snap.Job(job.Key()); options.PreserveCounts && old != nil {
		preserveCounts(job, old)
	}
	if _, err = s.admit(snap, job, options.Caller); err == nil {
		job, err = keyring.Seal(ctx, s.keys, job)
	}
	if err != nil {
		return scheduler.Preview{}, nil, err
	}
	var seed [32]byte
	rand.Read(seed[:])
	return scheduler.PreviewJob(snap, job, s.cluster.Now(), seed), append(s.Warnings(job), strandedVolumes(snap, snap.Job(job.Key()), job)...), nil
}

// Revert takes a job back to the target, which is one of its versions. The command says how.
func (s *Service) Revert(ctx context.Context, target *workload.Job, cmd state.RevertJob) (Result, error) {
	snap := s.cluster.Snapshot()
	if err := checkCanaries(snap, target); err != nil {
		return Result{}, err
	}
	cmd.Job, cmd.Version, cmd.Keep, cmd.Eval = target.Key(), target.Version, s.keepReplaced, newEval(target, workload.TriggerJobRegister)
	index, err := leader.Index(s.cluster.Commit(ctx, &cmd))
	if err != nil {
		return Result{}, err
	}
	result := s.awaitEval(ctx, cmd.Eval, index)
	result.Warnings = strandedVolumes(snap, snap.Job(cmd.Job), target)
	return result, nil
}

// Evaluate has the scheduler look at the job, and with retry replace its failed allocations at once.
func (s *Service) Evaluate(ctx context.Context, job *workload.Job, retry bool) (Result, error) {
	cmd := &state.EvaluateJob{Eval: newEval(job, workload.TriggerJobRegister), Retry: retry}
	index, err := leader.Index(s.cluster.Commit(ctx, cmd))
	if err != nil {
		return Result{}, err
	}
	return s.awaitEval(ctx, cmd.Eval, index), nil
}

// Untie ends the claim of an allocation's slot on its sticky host volumes.
func (s *Service) Untie(ctx context.Context, alloc *workload.Allocation) (uint64, error) {
	return leader.Index(s.cluster.Commit(ctx, &state.UntieAlloc{Alloc: alloc.ID, Eval: newEval(alloc.Job, workload.TriggerJobRegister)}))
}

// MarkStable says whether a version may be reverted to.
func (s *Service) MarkStable(ctx context.Context, cmd *state.MarkStable) (uint64, error) {
	return leader.Index(s.cluster.Commit(ctx, cmd))
}

// Steer returns the entry's index, and the version that the job has gone back to, if any.
func (s *Service) Steer(ctx context.Context, cmd *state.SteerDeployment) (index uint64, revertedTo *uint64, err error) {
	before := s.cluster.Snapshot()
	changes, err := s.cluster.Commit(ctx, cmd)
	if err != nil {
		return 0, nil, err
	}
	for _, change := range changes.Jobs {
		if stable := before.StableJob(change.Row().Key()); stable != nil {
			revertedTo = &stable.Version
		}
	}
	return changes.Index, revertedTo, nil
}
