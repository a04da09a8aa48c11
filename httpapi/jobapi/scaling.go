package jobapi

import (
	"iter"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

func getJobScale(_ *rest.Call, snap *state.Snapshot, job *workload.Job) (any, error) {
	groups := map[string]api.GroupScaleStatus{}
	for _, group := range job.Groups {
		counts := api.GroupScaleStatus{Desired: group.Count}
		count := func(counter *int, holds bool) {
			if holds {
				*counter++
			}
		}
		for alloc := range snap.PresentAllocs(job.Key()) {
			if alloc.GroupName == group.Name && alloc.Live() && !alloc.Standby {
				counts.Placed++
				count(&counts.Running, alloc.Status == workload.AllocRunning)
				count(&counts.Healthy, alloc.Health == workload.Healthy)
				count(&counts.Unhealthy, alloc.Health == workload.Unhealthy)
			}
		}
		groups[group.Name] = counts
	}
	return &api.JobScaleStatus{
		JobID: job.ID, Namespace: job.Namespace, JobCreateIndex: job.CreateIndex, JobModifyIndex: job.ModifyIndex, JobStopped: job.Stop, TaskGroups: groups,
	}, nil
}

func scaleJob(c *rest.Call) (any, error) {
	var request api.ScalingRequest
	if err := c.Decode(&request); err != nil {
		return nil, err
	}
	job, name := c.Snapshot().Job(jobKey(c)), request.Target["Group"]
	switch {
	case job == nil:
		return nil, rest.NotFound("job", c.ID())
	case request.JobModifyIndex != 0 && request.JobModifyIndex != job.ModifyIndex:
		return nil, errs.Errorf(errs.Conflict, "the job's modify index is %d, not %d", job.ModifyIndex, request.JobModifyIndex)
	case request.Count == nil: // an autoscaler's report
		return &api.JobReply{JobModifyIndex: job.ModifyIndex}, nil
	}
	result, err := c.Server.Jobs.Scale(c.Context, job, name, *request.Count, func(scaled *workload.Job) error { return checkHostParts(c, scaled, scaled.Group(name)) })
	if err != nil {
		return nil, err
	}
	return jobReply(c, result), nil
}

func scalingPolicies(snap *state.Snapshot) iter.Seq[*api.ScalingPolicy] {
	return func(yield func(*api.ScalingPolicy) bool) {
		for job := range snap.ScalingJobs() {
			for _, group := range job.Groups {
				if policy := convert.APIScalingPolicy(job, group); policy != nil && !job.Stop && job.Launch == nil && !yield(policy) {
					return
				}
			}
		}
	}
}

func listScalingPolicies(c *rest.Call, snap *state.Snapshot) (any, error) {
	listed, job := []*api.ScalingPolicy{}, c.Params.Get("job")
	for policy := range scalingPolicies(snap) {
		inNamespace := c.Namespace() == policy.Namespace || c.Namespace() == api.AllNamespaces
		if inNamespace && c.Rights.Allows(policy.Namespace, c.Needs.AnyOf...) && (job == "" || job == policy.Target["Job"]) &&
			strings.HasPrefix(policy.ID, c.Params.Get("prefix")) && strings.HasPrefix(policy.Type, c.Params.Get("type")) {
			listed = append(listed, policy)
		}
	}
	return listed, nil
}

func getScalingPolicy(c *rest.Call, snap *state.Snapshot) (any, error) {
	for policy := range scalingPolicies(snap) {
		if policy.ID == c.ID() && c.Rights.Allows(policy.Namespace, c.Needs.AnyOf...) {
			return policy, nil
		}
	}
	return nil, rest.NotFound("scaling policy", c.ID())
}
