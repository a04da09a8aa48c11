package jobapi

import (
	"cmp"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/jobs"
	"github.com/pannier-io/pannier/structs/workload"
)

func dispatchJob(c *rest.Call) (any, error) {
	var request api.JobDispatchRequest
	if err := cmp.Or(c.Decode(&request), c.SameID("JobID", &request.JobID)); err != nil {
		return nil, err
	}
	with := workload.Launch{Payload: request.Payload, Meta: request.Meta, Token: c.Params.Get("idempotency_token")}
	launched, err := c.Server.Jobs.Dispatch(c.Context, jobKey(c), with, request.IDPrefix, request.Priority)
	return launchReply(c, launched, err)
}

func forceJob(c *rest.Call) (any, error) {
	launched, err := c.Server.Jobs.Force(c.Context, jobKey(c))
	return launchReply(c, launched, err)
}

func launchReply(c *rest.Call, launched jobs.Launched, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	index := launched.Job.CreateIndex
	c.SetIndex(index)
	return &api.JobLaunch{DispatchedJobID: launched.Job.ID, EvalID: string(launched.Eval), EvalCreateIndex: index, JobCreateIndex: index}, nil
}
