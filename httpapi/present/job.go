package present

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/workload"
)

func JobStub(j *workload.Job, summary scheduler.Summary) *api.JobStub {
	return &api.JobStub{
		ID: j.ID, Name: j.Name, Namespace: j.Namespace, Datacenters: j.Datacenters, NodePool: j.NodePool,
		Type: string(j.Type), Priority: j.Priority, Stop: j.Stop,
		Status: string(summary.Status), StatusDescription: summary.Halted, JobSummary: JobSummary(j, summary),
		JobModifyIndex: j.ModifyIndex, SubmitTime: nanos(j.SubmittedAt), Indexes: Indexes(j.CreateIndex, j.ModifyIndex),
	}
}

func JobSummary(j *workload.Job, summary scheduler.Summary) *api.JobSummary {
	return &api.JobSummary{
		JobID: j.ID, Namespace: j.Namespace, Indexes: Indexes(j.CreateIndex, j.ModifyIndex),
		Summary: eachValue(summary.Groups, func(g scheduler.GroupSummary) api.GroupSummary {
			return api.GroupSummary{Queued: g.Queued, Starting: g.Starting, Running: g.Running, Failed: g.Failed, Complete: g.Complete, Lost: g.Lost}
		}),
	}
}

func Job(snap *state.Snapshot, j *workload.Job) *api.Job {
	view, summary := convert.APIJob(j), scheduler.Summarize(snap, j)
	view.Status, view.StatusDescription, view.Stable = new(string(summary.Status)), &summary.Halted, &summary.Settled
	return view
}
