package api

import (
	"context"
	"net/http"
	"time"
)

// JobVersions are those of a job that are kept, the latest first.
type JobVersions struct {
	Versions []*Job
	// Diffs, if asked for, lead to each version from the one before it.
	Diffs []*JobDiff
	// WithData are the versions whose data a revert can bring back.
	WithData []uint64
}

// JobRevertRequest takes a job back to one of its versions.
type JobRevertRequest struct {
	JobID      string
	JobVersion uint64
	// EnforcePriorVersion, if set, is the version that the job has to be at.
	EnforcePriorVersion *uint64
	// Data brings the volumes back too.
	Data bool
}

// JobStabilityRequest says whether a version may be reverted to.
type JobStabilityRequest struct {
	JobID      string
	JobVersion uint64
	Stable     bool
}

// JobEvaluateRequest has the scheduler look at a job.
type JobEvaluateRequest struct {
	JobID       string
	EvalOptions struct{ ForceReschedule bool }
}

// DiffType says how a thing has changed.
type DiffType string

// The changes.
const (
	DiffNone    DiffType = "None"
	DiffAdded   DiffType = "Added"
	DiffDeleted DiffType = "Deleted"
	DiffEdited  DiffType = "Edited"
)

// ObjectDiff is what has changed in a block.
type ObjectDiff struct {
	Type    DiffType
	Name    string
	Fields  []*FieldDiff
	Objects []*ObjectDiff
}

// FieldDiff is a key that has changed.
type FieldDiff struct {
	Type           DiffType
	Name, Old, New string
	Annotations    []string
}

// JobDiff is what differs between two versions of a job.
type JobDiff struct {
	ObjectDiff
	ID         string
	TaskGroups []*TaskGroupDiff
}

// TaskGroupDiff is that of a group. In a plan, Updates counts its allocations by what happens to them.
type TaskGroupDiff struct {
	ObjectDiff
	Tasks   []*TaskDiff
	Updates map[string]int
}

// TaskDiff is that of a task.
type TaskDiff struct {
	ObjectDiff
	Annotations []string
}

// JobPlan is what submitting a job would do.
type JobPlan struct {
	// JobModifyIndex is that of the job as it is, or zero if there is none.
	JobModifyIndex     uint64
	Diff               *JobDiff
	Annotations        struct{ DesiredTGUpdates map[string]*DesiredUpdates }
	FailedTGAllocs     map[string]*AllocMetric
	NextPeriodicLaunch time.Time
	Warnings           string

	Volumes []PlannedVolume
	Stops   []PlannedStop
}

// DesiredUpdates counts a group's allocations by what would happen to them.
type DesiredUpdates struct {
	Ignore, Place, Stop, InPlaceUpdate, DestructiveUpdate, Canary int
}

// PlannedVolume is one thing that would happen to a volume: it is made, grown, moved, snapshotted, left behind or deleted.
type PlannedVolume struct{ ID, Change, Detail string }

// PlannedStop is an allocation whose tasks would stop.
type PlannedStop struct {
	AllocID, Name, NodeName string
	Tasks                   []string
	Replaced                bool
}

// JobVersions reads a job's history.
func (c *Client) JobVersions(ctx context.Context, id string, diffs bool, q Query) (*JobVersions, Meta, error) {
	return read[*JobVersions](ctx, c, path("job", id, "versions"), q, "diffs", flag(diffs))
}

// RevertJob makes a new version of a job from an earlier one.
func (c *Client) RevertJob(ctx context.Context, r JobRevertRequest) (*JobReply, error) {
	return send[*JobReply](ctx, c, http.MethodPut, path("job", r.JobID, "revert"), r)
}

// PlanJob has the cluster say what submitting the job would do.
func (c *Client) PlanJob(ctx context.Context, job *Job, diff bool) (*JobPlan, error) {
	return send[*JobPlan](ctx, c, http.MethodPut, path("job", *job.ID, "plan"), JobRequest{Job: job, Diff: diff})
}
