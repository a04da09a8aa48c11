package api

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// JobStub is a job in a list.
type JobStub struct {
	ID, ParentID, Name, Namespace string
	Datacenters                   []string
	NodePool, Type                string
	Priority                      int
	Periodic, ParameterizedJob    bool
	Stop                          bool
	// Status is pending, running or dead.
	Status, StatusDescription string
	JobSummary                *JobSummary
	JobModifyIndex            uint64
	Meta                      map[string]string
	// Healthy of the Wanted allocations run and pass their checks now, or have done their work. Why says what is amiss.
	Healthy, Wanted int
	Why             string `json:",omitempty"`
	// SubmitTime is in Unix nanoseconds.
	SubmitTime int64
	Indexes
}

// JobSummary counts a job's allocations, by group.
type JobSummary struct {
	JobID, Namespace string
	Summary          map[string]GroupSummary
	Children         JobChildren
	Indexes
}

// JobChildren counts the jobs that have come of a periodic or parameterized one, until they are collected.
type JobChildren struct{ Pending, Running, Dead int }

// GroupSummary counts a group's allocations. Queued ones have no node yet.
type GroupSummary struct {
	Queued, Starting, Running, Failed, Complete, Lost, Unknown int
}

// The states of a job's progress.
const (
	// ProgressWaiting means that some of what the job asks for is yet to run.
	ProgressWaiting = "waiting"
	// ProgressDone means that all of it runs or has run to its end or, for a stopped job, that none does.
	ProgressDone = "done"
	// ProgressFailed means that it will get no further by itself.
	ProgressFailed = "failed"
)

// JobProgress says how far the job's latest version has come, and what it waits for.
type JobProgress struct {
	JobID, Namespace string
	Version          uint64
	State            string
	// Description says why the state is failed.
	Description string `json:",omitempty"`
	Groups      []GroupProgress
	Waits       []*Wait
	// Deployments are those of the last versions, the latest first.
	Deployments []*Deployment `json:",omitempty"`
	// NextLaunch is set for a periodic job that has one.
	NextLaunch time.Time `json:",omitzero"`
	// Backups has one for each allocation that is backed up on a schedule.
	Backups []*BackupSchedule `json:",omitempty"`
}

// GroupProgress counts a group's allocations. All but Outdated are of the latest version.
type GroupProgress struct {
	Name                                        string
	Desired, Placed, Running, Healthy, Complete int
	Outdated                                    int
}

// Wait is one thing that holds a job up.
type Wait struct {
	Group string
	// AllocID is empty for what has no node yet.
	AllocID string `json:",omitempty"`
	// Reason is text for people.
	Reason string
	// Step is set if it is a volume's step that is waited for.
	Step *PendingStep `json:",omitempty"`
}

// JobSubmission is the text that a job was read from.
type JobSubmission struct {
	Source, Format string
	VariableFlags  map[string]string
	Variables      string
}

// JobRequest is the body of a job's registration or validation.
type JobRequest struct {
	Job        *Job
	Submission *JobSubmission `json:",omitempty"`
	// EnforceIndex refuses the job unless its JobModifyIndex is the one given. Zero means a new job.
	EnforceIndex   bool
	JobModifyIndex uint64
	// PreserveCounts keeps the counts of the groups that exist.
	PreserveCounts bool
	// Diff asks a plan for one.
	Diff bool `json:",omitempty"`
}

// JobReply is what a job's registration or stop did.
type JobReply struct {
	EvalID                          string
	EvalCreateIndex, JobModifyIndex uint64
	Outcome
}

// JobValidation is the verdict on a job that was not run.
type JobValidation struct {
	DriverConfigValidated bool
	ValidationErrors      []string
	Error, Warnings       string
	// Forecasts say what will happen to each volume block's volumes if their node dies.
	Forecasts []*Forecast `json:",omitempty"`
}

// JobParseRequest asks for a job file to be turned into a Job.
type JobParseRequest struct {
	JobHCL, Variables string
	// Canonicalize fills in the defaults.
	Canonicalize bool
}

// Jobs lists jobs by namespace and ID.
func (c *Client) Jobs(ctx context.Context, q Query) ([]*JobStub, Meta, error) {
	return read[[]*JobStub](ctx, c, path("jobs"), q)
}

// Job reads a job's latest version.
func (c *Client) Job(ctx context.Context, id string, q Query) (*Job, Meta, error) {
	return read[*Job](ctx, c, path("job", id), q)
}

// JobSummary counts a job's allocations.
func (c *Client) JobSummary(ctx context.Context, id string, q Query) (*JobSummary, Meta, error) {
	return read[*JobSummary](ctx, c, path("job", id, "summary"), q)
}

// JobProgress says how far a job has come, and what it waits for.
func (c *Client) JobProgress(ctx context.Context, id string, q Query) (*JobProgress, Meta, error) {
	return read[*JobProgress](ctx, c, path("job", id, "progress"), q)
}

// JobAllocs lists a job's allocations.
func (c *Client) JobAllocs(ctx context.Context, id string, q Query) ([]*AllocStub, Meta, error) {
	return read[[]*AllocStub](ctx, c, path("job", id, "allocations"), q)
}

// JobEvals lists a job's evaluations.
func (c *Client) JobEvals(ctx context.Context, id string, q Query) ([]*Eval, Meta, error) {
	return read[[]*Eval](ctx, c, path("job", id, "evaluations"), q)
}

// JobSubmission reads the text that a version of a job was read from.
func (c *Client) JobSubmission(ctx context.Context, id string, version uint64) (*JobSubmission, error) {
	return send[*JobSubmission](ctx, c, http.MethodGet, path("job", id, "submission"), nil, "version", strconv.FormatUint(version, 10))
}

// RegisterJob runs a job, or updates it.
func (c *Client) RegisterJob(ctx context.Context, r JobRequest) (*JobReply, error) {
	return send[*JobReply](ctx, c, http.MethodPut, path("jobs"), r)
}

// ValidateJob has the cluster check a job, and does not run it.
func (c *Client) ValidateJob(ctx context.Context, job *Job) (*JobValidation, error) {
	return send[*JobValidation](ctx, c, http.MethodPut, path("validate", "job"), JobRequest{Job: job})
}

// StopJob stops a job and, with purge, forgets it.
func (c *Client) StopJob(ctx context.Context, id string, purge bool) (*JobReply, error) {
	return send[*JobReply](ctx, c, http.MethodDelete, path("job", id), nil, "purge", flag(purge))
}
