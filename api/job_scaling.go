package api

import (
	"context"
	"net/http"
)

// ScalingPolicy bounds a group's count. Its Policy is for an autoscaler.
type ScalingPolicy struct {
	Min     *int           `hcl:"min"`
	Max     *int           `hcl:"max,required"`
	Enabled *bool          `hcl:"enabled"`
	Policy  map[string]any `hcl:"policy"`
	Type    string         `hcl:"type" oneof:"horizontal" convert:"unused"`

	// The server sets the rest. Target has the keys Namespace, Job and Group.
	ID          string            `convert:"output"`
	Namespace   string            `convert:"output"`
	Target      map[string]string `convert:"output"`
	CreateIndex uint64            `convert:"output"`
	ModifyIndex uint64            `convert:"output"`
}

// ScalingRequest changes the count of the Target's Group. With no Count it changes nothing.
type ScalingRequest struct {
	Count  *int
	Target map[string]string
	// JobModifyIndex, if set, refuses the change unless the job's is that.
	JobModifyIndex uint64
}

// JobScaleStatus counts the allocations of each group.
type JobScaleStatus struct {
	JobID, Namespace               string
	JobCreateIndex, JobModifyIndex uint64
	JobStopped                     bool
	TaskGroups                     map[string]GroupScaleStatus
}

// GroupScaleStatus counts a group's live allocations.
type GroupScaleStatus struct{ Desired, Placed, Running, Healthy, Unhealthy int }

// ScaleJob changes a group's count.
func (c *Client) ScaleJob(ctx context.Context, id, group string, count int) (*JobReply, error) {
	return send[*JobReply](ctx, c, http.MethodPut, path("job", id, "scale"), ScalingRequest{Count: &count, Target: map[string]string{"Group": group}})
}
