package present

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/workload"
)

// JobStub says why the job has halted, which names an allocation, only to those who may read it.
func JobStub(c *rest.Call, j *workload.Job, summary scheduler.Summary) *api.JobStub {
	if !c.ReadsJobs(j.Namespace) {
		summary.Halted = ""
	}
	return &api.JobStub{
		ID: j.ID, Name: j.Name, Namespace: j.Namespace, Datacenters: j.Datacenters, NodePool: j.NodePool,
		Type: string(j.Type), Priority: j.Priority, Stop: j.Stop, ParentID: j.ParentID(), Periodic: j.Periodic != nil, ParameterizedJob: j.AwaitsDispatch(),
		Status: string(summary.Status), StatusDescription: summary.Halted, JobSummary: JobSummary(j, summary),
		JobModifyIndex: j.ModifyIndex, SubmitTime: nanos(j.SubmittedAt), Indexes: Indexes(j.CreateIndex, j.ModifyIndex),
	}
}

func JobSummary(j *workload.Job, summary scheduler.Summary) *api.JobSummary {
	return &api.JobSummary{
		JobID: j.ID, Namespace: j.Namespace, Children: api.JobChildren(summary.Children), Indexes: Indexes(j.CreateIndex, j.ModifyIndex),
		Summary: eachValue(summary.Groups, func(g scheduler.GroupSummary) api.GroupSummary {
			return api.GroupSummary{Queued: g.Queued, Starting: g.Starting, Running: g.Running, Failed: g.Failed, Complete: g.Complete, Lost: g.Lost, Unknown: g.Unknown}
		}),
	}
}

func Job(c *rest.Call, snap *state.Snapshot, j *workload.Job) *api.Job {
	view, summary := jobSpec(c, j), scheduler.Summarize(snap, j)
	view.Status, view.StatusDescription, view.Stable = new(string(summary.Status)), &summary.Halted, &summary.Settled
	return view
}

func jobSpec(c *rest.Call, j *workload.Job) *api.Job {
	view := convert.APIJob(j)
	if !seesSecrets(c, j) {
		convert.HideSecrets(view)
	}
	return view
}

// seesSecrets is true for those who may replace the job, and so need all of it.
func seesSecrets(c *rest.Call, j *workload.Job) bool {
	return c.Rights.Allows(j.Namespace, acl.SubmitJob) && (len(j.Plugins()) == 0 || c.Rights.Allows(j.Namespace, acl.RegisterPlugin))
}

// Submission shows a source whole or not at all: variables and functions can build a secret from any part of it.
func Submission(c *rest.Call, j *workload.Job) (*api.JobSubmission, error) {
	s := j.Submission
	if !seesSecrets(c, j) && (s.Variables != "" || len(s.VariableFlags) > 0 || convert.HideSecrets(convert.APIJob(j))) {
		return nil, rest.Denied("this job's source may hold secrets, and so needs the right to submit the job")
	}
	return &api.JobSubmission{Source: s.Source, Format: s.Format, VariableFlags: s.VariableFlags, Variables: s.Variables}, nil
}
