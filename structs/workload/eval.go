package workload

import (
	"time"

	"github.com/pannier-io/pannier/structs"
)

// EvalStatus is how far an evaluation has come.
type EvalStatus string

// The statuses of an evaluation.
const (
	EvalPending  EvalStatus = "pending"
	EvalBlocked  EvalStatus = "blocked"
	EvalComplete EvalStatus = "complete"
	EvalCanceled EvalStatus = "canceled"
)

// Trigger is the cause of an evaluation, in Nomad's spelling.
type Trigger string

// The causes of an evaluation.
const (
	TriggerJobRegister   Trigger = "job-register"
	TriggerJobDeregister Trigger = "job-deregister"
	TriggerJobScaling    Trigger = "job-scaling"
	TriggerAllocStop     Trigger = "alloc-stop"
	TriggerAllocFailure  Trigger = "alloc-failure"
	TriggerNodeUpdate    Trigger = "node-update"
	TriggerNodeDrain     Trigger = "node-drain"
	TriggerRollingUpdate Trigger = "rolling-update"
	TriggerQueuedAllocs  Trigger = "queued-allocs"
)

// Evaluation records one pass of the scheduler over a job. Nothing is driven by
// it: it is kept so that callers can see what came of their request. A job has
// at most one blocked evaluation, which says what it waits for now.
type Evaluation struct {
	ID               structs.EvalID
	Namespace, JobID string
	JobType          JobType
	Priority         int
	Trigger          Trigger
	Status           EvalStatus
	Description      string
	// Blocked is the evaluation that carries on with what this one could not place.
	Blocked structs.EvalID
	// Deployment is the one that the job had then.
	Deployment DeploymentID `codec:",omitempty" since:"2"`
	// Unplaced is keyed by group.
	Unplaced map[string]*Unplaced

	CreatedAt, ModifiedAt    time.Time
	CreateIndex, ModifyIndex uint64
}

// NewEval returns a pending evaluation of the job.
func (j *Job) NewEval(id structs.EvalID, trigger Trigger) *Evaluation {
	return &Evaluation{ID: id, Namespace: j.Namespace, JobID: j.ID, JobType: j.Type, Priority: j.Priority, Trigger: trigger, Status: EvalPending}
}

// JobKey returns the identity of the evaluation's job.
func (e *Evaluation) JobKey() structs.JobKey {
	return structs.JobKey{Namespace: e.Namespace, ID: e.JobID}
}

// Open reports whether the evaluation is pending or blocked.
func (e *Evaluation) Open() bool { return e.Status == EvalPending || e.Status == EvalBlocked }

// Unplaced says why some of a group's allocations have no node.
type Unplaced struct {
	Count          int
	NodesEvaluated int
	// Filtered and Exhausted count nodes by the reason, or the resource, that ruled them out.
	Filtered, Exhausted map[string]int
	// Obstacles are those of Filtered's reasons that no node could overcome, such as a missing volume.
	Obstacles []string
}
