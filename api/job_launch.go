package api

import (
	"context"
	"net/http"
)

// JobDispatchRequest gives a parameterized job its parameters.
type JobDispatchRequest struct {
	JobID   string
	Payload []byte
	Meta    map[string]string
	// IDPrefix goes into the new job's ID.
	IDPrefix string `json:"IdPrefixTemplate"`
	// Priority is zero for the parent's.
	Priority int
}

// JobLaunch names the job that a dispatch, or a periodic job's launch, has made.
type JobLaunch struct {
	DispatchedJobID, EvalID         string
	EvalCreateIndex, JobCreateIndex uint64
}

// DispatchJob launches a parameterized job. If one of its jobs has the token, which may be empty, that is returned.
func (c *Client) DispatchJob(ctx context.Context, r JobDispatchRequest, token string) (*JobLaunch, error) {
	return send[*JobLaunch](ctx, c, http.MethodPut, path("job", r.JobID, "dispatch"), r, "idempotency_token", token)
}

// ForceJob launches a periodic job now.
func (c *Client) ForceJob(ctx context.Context, id string) (*JobLaunch, error) {
	return send[*JobLaunch](ctx, c, http.MethodPut, path("job", id, "periodic", "force"), nil)
}
