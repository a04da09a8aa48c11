package present

import (
	"iter"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/workload"
)

// jobSynonyms are for the filters with which Nomad's CLI finds a job to dispatch or launch.
var jobSynonyms = strings.NewReplacer("ParameterizedJob is not nil", "ParameterizedJob == true", "Periodic is not nil", "Periodic == true")

// JobListing takes rows in the order of namespace and ID.
func JobListing(c *rest.Call, snap *state.Snapshot, rows func(state.Page) iter.Seq[*workload.Job]) rest.Listing[workload.Job, api.JobStub] {
	return rest.Listing[workload.Job, api.JobStub]{
		Rows: rows, ByNamespace: true, Synonyms: jobSynonyms,
		ID:        func(j *workload.Job) string { return j.ID },
		Namespace: func(j *workload.Job) string { return j.Namespace },
		View:      func(j *workload.Job) *api.JobStub { return JobStub(c, j, scheduler.Summarize(snap, j)) },
	}
}

// JobStub says why the job has halted, which names an allocation, only to those who may read it.
func JobStub(c *rest.Call, j *workload.Job, summary scheduler.Summary) *api.JobStub {
	why := summary.Why()
	if !c.ReadsJobs(j.Namespace) {
		summary.Halted, why = "", ""
	}
	var healthy, wanted int
	for _, group := range summary.Groups {
		healthy, wanted = healthy+group.Serving, wanted+group.Desired
	}
	return &api.JobStub{
		Meta: j.Meta, Healthy: healthy, Wanted: wanted, Why: why,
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
	view, summary := JobVersion(c, snap, j), scheduler.Summarize(snap, j)
	if view.Status, view.StatusDescription = new(string(summary.Status)), &summary.Halted; snap.DeploymentOf(j) == nil {
		view.Stable = &summary.Settled
	}
	return view
}

// JobVersion is for any that is kept, and has no status.
func JobVersion(c *rest.Call, snap *state.Snapshot, j *workload.Job) *api.Job {
	view := jobSpec(c, j)
	view.Stable = new(snap.IsStable(j))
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
