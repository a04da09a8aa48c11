package jobapi

import (
	"iter"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func listJobs(c *rest.Call, snap *state.Snapshot) (any, error) {
	return present.JobListing(c, snap, snap.UserJobs).Page(c)
}

func jobKey(c *rest.Call) structs.JobKey { return structs.JobKey{Namespace: c.Namespace(), ID: c.ID()} }

// ofJob makes a handler of a view of the URL's job.
func ofJob(view func(*rest.Call, *state.Snapshot, *workload.Job) (any, error)) rest.Handler {
	return rest.Reading(func(c *rest.Call, snap *state.Snapshot) (any, error) {
		job := snap.Job(jobKey(c))
		if job == nil {
			return nil, rest.NotFound("job", c.ID())
		}
		return view(c, snap, job)
	})
}

func getJob(c *rest.Call, snap *state.Snapshot, job *workload.Job) (any, error) {
	return present.Job(c, snap, job), nil
}

func getJobSummary(_ *rest.Call, snap *state.Snapshot, job *workload.Job) (any, error) {
	return present.JobSummary(job, scheduler.Summarize(snap, job)), nil
}

func getJobSubmission(c *rest.Call, snap *state.Snapshot, job *workload.Job) (any, error) {
	version, err := c.Params.Number("version")
	if err == nil && c.Params.Has("version") && uint64(version) != job.Version {
		job, err = snap.NeedJobVersion(job.Key(), uint64(version))
	}
	switch {
	case err != nil:
		return nil, err
	case job.Submission == nil:
		return nil, errs.Errorf(errs.NotFound, "job source not found: none was sent, or it has mount_flags")
	}
	return present.Submission(c, job)
}

func listJobAllocs(c *rest.Call, snap *state.Snapshot) (any, error) {
	all, err := c.Params.Flag("all")
	if err != nil {
		return nil, err
	}
	query := state.AllocQuery{Job: jobKey(c)}
	// Without all, those of an earlier job of the same ID are left out.
	if job := snap.Job(query.Job); job != nil && !all {
		query.CreatedSince = job.CreateIndex
	}
	return present.AllocListing(snap, query).Page(c)
}

func listJobEvals(c *rest.Call, snap *state.Snapshot) (any, error) {
	ofJob := func(page state.Page) iter.Seq[*workload.Evaluation] {
		page.Namespace = c.Namespace()
		return snap.FindEvals(state.EvalQuery{JobID: c.ID()}, page)
	}
	return rest.Listing[workload.Evaluation, api.Eval]{Rows: ofJob, ID: evalID, View: present.Eval}.Page(c)
}
