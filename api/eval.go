package api

import "context"

// Eval records one pass of the scheduler over a job.
type Eval struct {
	ID, Namespace, JobID, Type string
	Priority                   int
	TriggeredBy                string
	// Status is pending, blocked, complete or canceled.
	Status, StatusDescription string
	BlockedEval, DeploymentID string
	// FailedTGAllocs and QueuedAllocations are keyed by group.
	FailedTGAllocs    map[string]*AllocMetric
	QueuedAllocations map[string]int
	Indexes
	Times
}

// AllocMetric says why nodes were ruled out.
type AllocMetric struct {
	NodesEvaluated, NodesFiltered, NodesExhausted int
	// CoalescedFailures counts the unplaced allocations beyond the first.
	CoalescedFailures int
	// These count nodes by the reason, or the resource, that ruled them out.
	ConstraintFiltered, DimensionExhausted map[string]int
}

// Evals lists evaluations by ID.
func (c *Client) Evals(ctx context.Context, q Query) ([]*Eval, Meta, error) {
	return read[[]*Eval](ctx, c, path("evaluations"), q)
}

// Eval reads one evaluation.
func (c *Client) Eval(ctx context.Context, id string, q Query) (*Eval, Meta, error) {
	return read[*Eval](ctx, c, path("evaluation", id), q)
}
