package jobapi

import (
	"cmp"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/workload"
)

func listJobVersions(c *rest.Call, snap *state.Snapshot, job *workload.Job) (any, error) {
	diffs, badFlag := c.Params.Flag("diffs")
	base, badBase := c.Params.Number("diff_version")
	if err := cmp.Or(badFlag, badBase); err != nil {
		return nil, err
	}
	reply := &api.JobVersions{}
	for version := range snap.JobVersions(job.Key()) {
		reply.Versions = append(reply.Versions, present.JobVersion(c, snap, version))
		if _, missing := snap.DataOf(version); missing == nil {
			reply.WithData = append(reply.WithData, version.Version)
		}
	}
	switch {
	case !diffs:
	case c.Params.Get("diff_tag") != "":
		return nil, rest.Invalid("tags of versions are not supported")
	case c.Params.Get("diff_version") != "":
		i := slices.IndexFunc(reply.Versions, func(j *api.Job) bool { return *j.Version == uint64(base) })
		if i < 0 {
			return nil, rest.NotFound("job version", c.Params.Get("diff_version"))
		}
		reply.Diffs = present.Each(reply.Versions, func(version *api.Job) *api.JobDiff { return convert.Diff(reply.Versions[i], version) })
	default:
		for i, older := range reply.Versions[1:] {
			reply.Diffs = append(reply.Diffs, convert.Diff(older, reply.Versions[i]))
		}
	}
	return reply, nil
}

func revertJob(c *rest.Call) (any, error) {
	var request api.JobRevertRequest
	if err := cmp.Or(c.Decode(&request), c.SameID("JobID", &request.JobID)); err != nil {
		return nil, err
	}
	target, err := c.Snapshot().NeedJobVersion(jobKey(c), request.JobVersion)
	if err == nil && request.Data {
		err = c.Require(target.Namespace, acl.RestoreBackup)
	}
	if err != nil {
		return nil, err
	}
	// A version is judged as its submission would be now.
	if err := cmp.Or(mayRun(c, target), checkMountOptions(c, new(*target))); err != nil {
		return nil, err
	}
	result, err := c.Server.Jobs.Revert(c.Context, target, state.RevertJob{From: request.EnforcePriorVersion, Data: request.Data, Caller: c.Caller(target.Namespace)})
	if err != nil {
		return nil, err
	}
	return jobReply(c, result), nil
}

func markStable(c *rest.Call) (any, error) {
	var request api.JobStabilityRequest
	if err := cmp.Or(c.Decode(&request), c.SameID("JobID", &request.JobID)); err != nil {
		return nil, err
	}
	// An automatic revert may then run it.
	version, err := c.Snapshot().NeedJobVersion(jobKey(c), request.JobVersion)
	if err == nil {
		err = mayRun(c, version)
	}
	if err != nil {
		return nil, err
	}
	index, err := c.Server.Jobs.MarkStable(c.Context, &state.MarkStable{Job: jobKey(c), Version: request.JobVersion, Stable: request.Stable})
	if err != nil {
		return nil, err
	}
	c.SetIndex(index)
	return &api.JobReply{JobModifyIndex: index}, nil
}

func evaluateJob(c *rest.Call) (any, error) {
	var request api.JobEvaluateRequest
	if len(c.Body) > 0 {
		if err := cmp.Or(c.Decode(&request), c.SameID("JobID", &request.JobID)); err != nil {
			return nil, err
		}
	}
	job := c.Snapshot().Job(jobKey(c))
	if job == nil {
		return nil, rest.NotFound("job", c.ID())
	}
	result, err := c.Server.Jobs.Evaluate(c.Context, job, request.EvalOptions.ForceReschedule)
	if err != nil {
		return nil, err
	}
	return jobReply(c, result), nil
}
