package httpapi

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func listJobs(c *call, snap *state.Snapshot) (any, error) {
	return listing[workload.Job, api.JobStub]{
		rows: snap.Jobs, byNamespace: true,
		id:        func(j *workload.Job) string { return j.ID },
		namespace: func(j *workload.Job) string { return j.Namespace },
		view:      func(j *workload.Job) *api.JobStub { return jobStub(j, scheduler.Summarize(snap, j)) },
	}.page(c)
}

func jobStub(j *workload.Job, summary scheduler.Summary) *api.JobStub {
	return &api.JobStub{
		ID: j.ID, Name: j.Name, Namespace: j.Namespace, Datacenters: j.Datacenters, NodePool: j.NodePool,
		Type: string(j.Type), Priority: j.Priority, Stop: j.Stop,
		Status: string(summary.Status), StatusDescription: summary.Halted, JobSummary: summaryView(j, summary),
		JobModifyIndex: j.ModifyIndex, SubmitTime: nanos(j.SubmittedAt), Indexes: indexes(j.CreateIndex, j.ModifyIndex),
	}
}

func summaryView(j *workload.Job, summary scheduler.Summary) *api.JobSummary {
	return &api.JobSummary{
		JobID: j.ID, Namespace: j.Namespace, Indexes: indexes(j.CreateIndex, j.ModifyIndex),
		Summary: eachValue(summary.Groups, func(g scheduler.GroupSummary) api.GroupSummary {
			return api.GroupSummary{Queued: g.Queued, Starting: g.Starting, Running: g.Running, Failed: g.Failed, Complete: g.Complete, Lost: g.Lost}
		}),
	}
}

func jobView(snap *state.Snapshot, j *workload.Job) *api.Job {
	view, summary := convert.APIJob(j), scheduler.Summarize(snap, j)
	view.Status, view.StatusDescription, view.Stable = new(string(summary.Status)), &summary.Halted, &summary.Settled
	return view
}

func (c *call) jobKey() structs.JobKey { return structs.JobKey{Namespace: c.namespace(), ID: c.id()} }

// ofJob makes a handler of a view of the URL's job.
func ofJob(view func(*call, *state.Snapshot, *workload.Job) (any, error)) handler {
	return reading(func(c *call, snap *state.Snapshot) (any, error) {
		job := snap.Job(c.jobKey())
		if job == nil {
			return nil, notFound("job", c.id())
		}
		return view(c, snap, job)
	})
}

func getJob(_ *call, snap *state.Snapshot, job *workload.Job) (any, error) {
	return jobView(snap, job), nil
}

func getJobSummary(_ *call, snap *state.Snapshot, job *workload.Job) (any, error) {
	return summaryView(job, scheduler.Summarize(snap, job)), nil
}

func getJobSubmission(c *call, _ *state.Snapshot, job *workload.Job) (any, error) {
	version, err := c.number("version")
	switch s := job.Submission; {
	case err != nil:
		return nil, err
	case s == nil || c.params.Has("version") && uint64(version) != job.Version:
		return nil, errs.Errorf(errs.NotFound, "job source not found: it is kept only for the latest version, and never if it has mount_flags")
	default:
		return &api.JobSubmission{Source: s.Source, Format: s.Format, VariableFlags: s.VariableFlags, Variables: s.Variables}, nil
	}
}

func listJobAllocs(c *call, snap *state.Snapshot) (any, error) {
	all, err := c.flag("all")
	if err != nil {
		return nil, err
	}
	job := snap.Job(c.jobKey())
	// Without all, those of an earlier job of the same ID are left out.
	current := func(a *workload.Allocation) bool { return all || job == nil || a.CreateIndex >= job.CreateIndex }
	return allocListing(whole(where(snap.JobAllocs(c.jobKey()), current))).page(c)
}

func listJobEvals(c *call, snap *state.Snapshot) (any, error) {
	return listing[workload.Evaluation, api.Eval]{rows: whole(snap.JobEvals(c.jobKey())), id: evalID, view: evalView}.page(c)
}

// noDeployment is for Nomad's CLI, whose job status fails on a 404 here.
func noDeployment(*call, *state.Snapshot) (any, error) { return jsonNull, nil }
