package jobs

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// evalWait is how long a request waits for the scheduler before it leaves the caller to follow the evaluation.
const evalWait = 2 * time.Second

// Result is the outcome of a change to a job or to one of its allocations.
type Result struct {
	Eval structs.EvalID
	// Index is that of the entry that made the evaluation.
	Index, JobModifyIndex uint64
	Warnings              []string
}

// RegisterOptions qualify a job's submission.
type RegisterOptions struct {
	// EnforceIndex refuses the job unless the stored one's index is JobModifyIndex: zero for none.
	EnforceIndex   bool
	JobModifyIndex uint64
	// PreserveCounts keeps the counts of the groups that exist already.
	PreserveCounts bool
	Caller         structs.Caller
}

// Register stores a job, which the caller gives up. One that is unchanged gets no
// new version, but its allocations that have used up their reschedules are tried again.
func (s *Service) Register(ctx context.Context, job *workload.Job, options RegisterOptions) (Result, error) {
	snap := s.cluster.Snapshot()
	old := snap.Job(job.Key())
	if options.PreserveCounts && old != nil {
		preserveCounts(job, old)
	}
	owners, err := s.admit(snap, job, options.Caller)
	if err != nil {
		return Result{}, err
	}
	warnings := append(sharedPlugins(snap, owners, job.Namespace, s.cluster.Now()), s.Warnings(job)...)
	eval := newEval(job, workload.TriggerJobRegister)
	register := &state.RegisterJob{Job: job, Eval: eval, Enforce: options.EnforceIndex, EnforceIndex: options.JobModifyIndex, Caller: options.Caller}
	if old != nil {
		register.Retry = scheduler.GivenUp(snap, old)
	}
	changes, err := s.cluster.Commit(ctx, register)
	if err != nil {
		return Result{}, err
	}
	if len(changes.Jobs) > 0 {
		return Result{Eval: eval.ID, Index: changes.Index, JobModifyIndex: changes.Index, Warnings: append(warnings, strandedVolumes(snap, old, job)...)}, nil
	}
	result := s.awaitEval(ctx, eval, changes.Index)
	result.Warnings = warnings
	if old != nil && !old.Stop && len(changes.Allocs) == 0 && scheduler.Summarize(snap, old).Status == scheduler.JobDead {
		result.Warnings = append(result.Warnings, "the job is unchanged and has nothing left to run; to run it afresh, stop it first")
	}
	return result, nil
}

// admit makes the checks of a submission, and returns the owners that the job's plugins would have.
func (s *Service) admit(snap *state.Snapshot, job *workload.Job, caller structs.Caller) ([]*structs.PluginOwner, error) {
	if err := job.Validate(); err != nil {
		return nil, err
	}
	if job.Type == workload.JobSysbatch { // an older leader would take it for a service
		if err := snap.NeedFormat(2); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(snap.CheckGrowBlocks(job), snap.CheckRevertData(job), checkCanaries(snap, job)); err != nil {
		return nil, err
	}
	return snap.PluginOwnersWith(job, caller, s.cluster.Now())
}

// checkCanaries judges them against the versions that run.
func checkCanaries(snap *state.Snapshot, job *workload.Job) error {
	for alloc := range snap.PresentAllocs(job.Key()) {
		if group := job.Group(alloc.GroupName); group != nil && alloc.Live() {
			if err := group.CheckCanary(alloc.Group()); err != nil {
				return fmt.Errorf("group %q: update: %w", group.Name, err)
			}
		}
	}
	return nil
}

// Warnings says where the cluster, as it is now, would not do for a valid job all that it asks.
func (s *Service) Warnings(job *workload.Job) []string {
	return append(scheduler.CutKillTimeouts(s.cluster.Snapshot(), job), leftOutOfBackups(job)...)
}

func preserveCounts(job, old *workload.Job) {
	for _, group := range job.Groups {
		if group == nil {
			continue
		}
		if before := old.Group(group.Name); before != nil {
			group.Count = before.Count
		}
	}
}

// Stop stops a job's allocations, and forgets the job if purge is set. An unknown job is errs.NotFound.
func (s *Service) Stop(ctx context.Context, key structs.JobKey, purge bool) (Result, error) {
	snap := s.cluster.Snapshot()
	job := snap.Job(key)
	if job == nil {
		return Result{}, errs.Errorf(errs.NotFound, "job not found: %.140q", key.ID)
	}
	eval := newEval(job, workload.TriggerJobDeregister)
	index, err := leader.Index(s.cluster.Commit(ctx, &state.StopJob{Job: key, Purge: purge, Eval: eval}))
	if err != nil {
		return Result{}, err
	}
	result := s.awaitEval(ctx, eval, index)
	result.Warnings = strandedVolumes(snap, job, nil)
	return result, nil
}

// Scale gives one group another count, in a version of the job that the caller has read. allow judges the job that comes of it.
func (s *Service) Scale(ctx context.Context, job *workload.Job, group string, count int, allow func(*workload.Job) error) (Result, error) {
	scaled, err := job.Scaled(group, count)
	if err != nil {
		return Result{}, err
	}
	if job.Launch != nil {
		return Result{}, errs.Errorf(errs.Invalid, "job %q comes of job %q: scale that", job.ID, job.ParentID())
	}
	if err := scaled.Validate(); err != nil {
		return Result{}, err
	}
	if err := allow(scaled); err != nil {
		return Result{}, err
	}
	eval := newEval(job, workload.TriggerJobScaling)
	index, err := leader.Index(s.cluster.Commit(ctx, &state.ScaleJob{Job: job.Key(), JobIndex: job.ModifyIndex, Group: group, Count: count, Eval: eval}))
	if err != nil {
		return Result{}, err
	}
	result := s.awaitEval(ctx, eval, index)
	result.Warnings = strandedVolumes(s.cluster.Snapshot(), job, scaled)
	return result, nil
}

// StopAlloc stops an allocation and places its replacement. One that has failed is replaced with no further delay.
func (s *Service) StopAlloc(ctx context.Context, id structs.AllocID) (Result, error) {
	alloc := s.cluster.Snapshot().Alloc(id)
	if alloc == nil {
		return Result{}, errs.Errorf(errs.NotFound, "alloc not found: %.140q", id)
	}
	eval := newEval(alloc.Job, workload.TriggerAllocStop)
	index, err := leader.Index(s.cluster.Commit(ctx, &state.StopAlloc{Alloc: id, Eval: eval}))
	if err != nil {
		return Result{}, err
	}
	return s.awaitEval(ctx, eval, index), nil
}

func newEval(job *workload.Job, trigger workload.Trigger) *workload.Evaluation {
	return job.NewEval(structs.EvalID(uuid.NewString()), trigger)
}

// awaitEval gives the scheduler a moment to act on the entry at index, so that the caller's next read shows its work.
func (s *Service) awaitEval(ctx context.Context, eval *workload.Evaluation, index uint64) Result {
	ctx, cancel := context.WithTimeout(ctx, evalWait)
	defer cancel()
	for {
		watch := s.cluster.Snapshot().Watch()
		if now := watch.Eval(eval.ID); now != nil && now.Status == workload.EvalPending && watch.Wait(ctx) == nil {
			continue
		}
		result := Result{Eval: eval.ID, Index: index, JobModifyIndex: index}
		if job := watch.Job(eval.JobKey()); job != nil {
			result.JobModifyIndex = job.ModifyIndex
		}
		return result
	}
}
