package api

import (
	"context"
	"net/http"
	"time"
)

// Deployment is the rollout of one version of a job.
type Deployment struct {
	ID, Namespace, JobID                                           string
	JobVersion, JobModifyIndex, JobSpecModifyIndex, JobCreateIndex uint64
	TaskGroups                                                     map[string]*DeploymentState
	// Status is running, paused, successful, failed or cancelled.
	Status, StatusDescription string
	Indexes
	Times
}

// DeploymentState is one group's part in a deployment.
type DeploymentState struct {
	PlacedCanaries                                                              []string
	AutoRevert, Promoted                                                        bool
	ProgressDeadline                                                            time.Duration
	RequireProgressBy                                                           time.Time
	DesiredCanaries, DesiredTotal, PlacedAllocs, HealthyAllocs, UnhealthyAllocs int
}

// DeploymentRequest is the body of each change to a deployment, which reads the fields that are its own.
type DeploymentRequest struct {
	DeploymentID string
	Pause        bool
	// All promotes every group, and Groups some.
	All    bool
	Groups []string

	HealthyAllocationIDs, UnhealthyAllocationIDs []string
}

// DeploymentReply is what such a change did.
type DeploymentReply struct {
	DeploymentModifyIndex uint64
	RevertedJobVersion    *uint64
}

// Deployments lists deployments by ID.
func (c *Client) Deployments(ctx context.Context, q Query) ([]*Deployment, Meta, error) {
	return read[[]*Deployment](ctx, c, path("deployments"), q)
}

// Deployment reads one deployment.
func (c *Client) Deployment(ctx context.Context, id string, q Query) (*Deployment, Meta, error) {
	return read[*Deployment](ctx, c, path("deployment", id), q)
}

// JobDeployments lists those of a job's kept versions, the latest first.
func (c *Client) JobDeployments(ctx context.Context, id string, q Query) ([]*Deployment, Meta, error) {
	return read[[]*Deployment](ctx, c, path("job", id, "deployments"), q)
}

// SteerDeployment takes the action pause, fail, promote or allocation-health.
func (c *Client) SteerDeployment(ctx context.Context, action string, r DeploymentRequest) (*DeploymentReply, error) {
	return send[*DeploymentReply](ctx, c, http.MethodPut, path("deployment", action, r.DeploymentID), r)
}
