// Package jobapi serves jobs, deployments, allocations and evaluations.
package jobapi

import (
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/acl"
)

var readJob, submitJob = rest.Named(acl.ReadJob), rest.Named(acl.SubmitJob)

// Routes are this package's part of the API.
var Routes = []rest.Route{
	rest.At("GET /v1/jobs", rest.Listed(acl.ListJobs), rest.Reading(listJobs)),
	rest.At("PUT /v1/jobs", rest.Own(acl.SubmitJob), registerJob),
	rest.At("PUT /v1/jobs/parse", rest.Named(acl.ParseJob, acl.SubmitJob), parseJob),
	rest.At("PUT /v1/validate/job", rest.Own(acl.ReadJob, acl.SubmitJob), validateJob),
	rest.At("GET /v1/job/{id}", readJob, ofJob(getJob)),
	rest.At("PUT /v1/job/{id}", rest.Own(acl.SubmitJob), registerJob),
	rest.At("DELETE /v1/job/{id}", rest.Named(acl.SubmitJob), stopJob),
	rest.At("PUT /v1/job/{id}/dispatch", rest.Named(acl.DispatchJob), dispatchJob),
	rest.At("PUT /v1/job/{id}/periodic/force", rest.Named(acl.DispatchJob, acl.SubmitJob), forceJob),
	rest.At("GET /v1/job/{id}/scale", rest.Named(acl.ReadJob, acl.ReadJobScaling), ofJob(getJobScale)),
	rest.At("PUT /v1/job/{id}/scale", rest.Named(acl.ScaleJob, acl.SubmitJob), scaleJob),
	rest.At("GET /v1/scaling/policies", rest.Listed(acl.ListScaling, acl.ReadJob), rest.Reading(listScalingPolicies)),
	rest.At("GET /v1/scaling/policy/{id}", rest.Own(acl.ReadScaling, acl.ReadJob), rest.Reading(getScalingPolicy)),
	rest.At("GET /v1/job/{id}/summary", readJob, ofJob(getJobSummary)),
	rest.At("GET /v1/job/{id}/progress", readJob, ofJob(getJobProgress)),
	rest.At("GET /v1/job/{id}/submission", readJob, ofJob(getJobSubmission)),
	rest.At("GET /v1/job/{id}/allocations", readJob, rest.Reading(listJobAllocs)),
	rest.At("GET /v1/job/{id}/evaluations", readJob, rest.Reading(listJobEvals)),
	rest.At("PUT /v1/job/{id}/plan", rest.Own(acl.SubmitJob), planJob),
	rest.At("PUT /v1/job/{id}/evaluate", submitJob, evaluateJob),
	rest.At("GET /v1/job/{id}/versions", readJob, ofJob(listJobVersions)),
	rest.At("PUT /v1/job/{id}/revert", submitJob, revertJob),
	rest.At("PUT /v1/job/{id}/stable", submitJob, markStable),
	rest.At("GET /v1/job/{id}/deployment", readJob, rest.Reading(getJobDeployment)),
	rest.At("GET /v1/job/{id}/deployments", readJob, rest.Reading(listJobDeployments)),
	rest.At("GET /v1/deployments", rest.Listed(acl.ReadJob), rest.Reading(listDeployments)),
	rest.At("GET /v1/deployment/{id}", rest.Own(acl.ReadJob), rest.Reading(getDeployment)),
	rest.At("GET /v1/deployment/allocations/{id}", rest.Own(acl.ReadJob), rest.Reading(listDeploymentAllocs)),
	rest.At("PUT /v1/deployment/pause/{id}", rest.Own(acl.SubmitJob), steerDeployment(state.PauseDeployment)),
	rest.At("PUT /v1/deployment/fail/{id}", rest.Own(acl.SubmitJob), steerDeployment(state.FailDeployment)),
	rest.At("PUT /v1/deployment/promote/{id}", rest.Own(acl.SubmitJob), steerDeployment(state.PromoteDeployment)),
	rest.At("PUT /v1/deployment/allocation-health/{id}", rest.Own(acl.SubmitJob), steerDeployment(state.JudgeDeployment)),
	rest.At("GET /v1/evaluations", rest.Listed(acl.ReadJob), rest.Reading(listEvals)),
	rest.At("GET /v1/evaluation/{id}", rest.Own(acl.ReadJob), rest.Reading(getEval)),
	rest.At("GET /v1/evaluation/{id}/allocations", rest.Own(acl.ReadJob), rest.Reading(listEvalAllocs)),
	rest.At("GET /v1/allocations", rest.Listed(acl.ReadJob), rest.Reading(listAllocs)),
	rest.At("GET /v1/allocation/{id}", rest.Own(acl.ReadJob), rest.Reading(getAlloc)),
	rest.At("PUT /v1/allocation/{id}/stop", rest.Own(acl.AllocLifecycle), stopAlloc),
}
