package workload

import (
	"fmt"
	"time"

	"github.com/pannier-io/pannier/structs"
)

// ClientStatus is what an allocation is doing on its node.
type ClientStatus string

// The statuses of an allocation. The last three are final.
const (
	AllocPending ClientStatus = "pending"
	AllocRunning ClientStatus = "running"
	// AllocUnknown is one that waits for its node, which has been down and is yet to report on it. It keeps its claims.
	AllocUnknown  ClientStatus = "unknown"
	AllocComplete ClientStatus = "complete"
	AllocFailed   ClientStatus = "failed"
	AllocLost     ClientStatus = "lost"
)

// Terminal reports whether the status is final.
func (s ClientStatus) Terminal() bool {
	return s == AllocComplete || s == AllocFailed || s == AllocLost
}

// Health is the scheduler's verdict on an allocation. It is empty until there is one.
type Health string

// The verdicts.
const (
	Healthy   Health = "healthy"
	Unhealthy Health = "unhealthy"
)

// Allocation is one instance of a group on one node.
type Allocation struct {
	ID                          structs.AllocID
	Namespace, JobID, GroupName string
	Index                       int
	Node                        structs.NodeID
	NodeName                    string
	Eval                        structs.EvalID
	// Job is the version that it runs, shared between rows, and stored and sent
	// apart from them. JobIndex is that version's ModifyIndex.
	Job      *Job `codec:"-"`
	JobIndex uint64
	Ports    []AssignedPort
	// Cores are the processors that its tasks have to themselves, in the order of the tasks' names.
	Cores   []int            `codec:",omitempty" since:"2"`
	Devices []AssignedDevice `codec:",omitempty" since:"2"`
	// HostVolumes holds, by the block's name, the ID of each dynamic host volume that it has on its node.
	HostVolumes map[string]string `codec:",omitempty" since:"2"`
	// Untied is true once an operator has let its replacement do without its sticky host volumes.
	Untied bool `codec:",omitempty" since:"2"`
	// LeaseStopTime is how long its tasks may run on after the end of its lease, and zero for the group's longest
	// kill timeout. It is settled at placement, as its claims and its supervisors both go by it, and outlive upgrades.
	LeaseStopTime time.Duration `codec:",omitempty" since:"2"`

	// Standby is true while it only fetches what its tasks need, and Prepared once it has. It holds nothing until it is placed again, in the entry that stops Previous.
	Standby  bool `codec:",omitempty" since:"2"`
	Prepared bool `codec:",omitempty" since:"2"`
	// Canary is true while it runs beside the allocation whose place it is to take.
	Canary bool `codec:",omitempty" since:"2"`
	// AwaitsBackup is the ID of the backup that has to be good before its claims are taken.
	AwaitsBackup string `codec:",omitempty" since:"2"`

	// Stopped is true once the servers want it to end.
	Stopped    bool
	StopReason string
	// Overdue is true if it was stopped and has outlasted the deadline of its node's drain.
	Overdue bool `codec:",omitempty" since:"2"`
	// MoveWanted asks that it be replaced, for an operator or for its volume's attachment. The scheduler stops
	// it in the entry that places the replacement, so that no other job gets its volumes.
	MoveWanted bool
	// Migrating is true if it was stopped in order to be placed again.
	Migrating      bool
	Previous, Next structs.AllocID
	// ReturnsTo is the node on which a move stopped it, or a predecessor. If the move fails, a replacement may go there though that is closed.
	ReturnsTo structs.NodeID `codec:",omitempty" since:"2"`
	// DiskFrom is where the ephemeral disk is that it has yet to take over. No task starts while it is set.
	DiskFrom *DiskSource `codec:",omitempty" since:"2"`
	// Reschedules are the recent failures of its line of predecessors.
	Reschedules []Reschedule
	// FullPlaces are the topologies that had no room for its predecessors' scratch volumes.
	FullPlaces []structs.Topology
	Health     Health

	Status      ClientStatus
	Description string
	// Disconnected is true while its status is unknown, and its lost_after has yet to pass.
	Disconnected bool `codec:",omitempty" since:"2"`
	Tasks        TaskStates
	// RunningSince is when its tasks last all came up, and EndedAt when its
	// status became final. Both are by the leader's clock.
	RunningSince, EndedAt time.Time
	// PassingSince is when its checks last all came to pass, or zero. Once it is healthy, a failure no longer clears it.
	PassingSince time.Time `codec:",omitempty" since:"2"`

	CreatedAt, ModifiedAt    time.Time
	CreateIndex, ModifyIndex uint64
}

// AssignedPort is a port that an allocation holds on its node.
type AssignedPort struct {
	Label     string
	Value, To int
	HostIP    string
}

// Reschedule records one replacement of a failed allocation.
type Reschedule struct {
	At    time.Time
	Delay time.Duration
	Alloc structs.AllocID
	Node  structs.NodeID
}

// JobKey returns the identity of the allocation's job.
func (a *Allocation) JobKey() structs.JobKey {
	return structs.JobKey{Namespace: a.Namespace, ID: a.JobID}
}

// Name returns the allocation's name, which its replacements share.
func (a *Allocation) Name() string { return fmt.Sprintf("%s.%s[%d]", a.JobID, a.GroupName, a.Index) }

// Group returns the group that the allocation runs.
func (a *Allocation) Group() *Group { return a.Job.Group(a.GroupName) }

// CoresOf returns the task's part of Cores.
func (a *Allocation) CoresOf(task *Task) []int {
	if task.Resources.Cores == 0 {
		return nil
	}
	first := 0
	for _, other := range a.Group().Tasks {
		if other.Name < task.Name {
			first += other.Resources.Cores
		}
	}
	return a.Cores[first : first+task.Resources.Cores]
}

// Live reports whether the allocation is wanted and has not ended.
func (a *Allocation) Live() bool { return !a.Stopped && !a.Status.Terminal() }

// Beside reports whether the allocation is a standby or a canary, and so has no slot to itself.
func (a *Allocation) Beside() bool { return a.Standby || a.Canary }

// TaskPhase is where a task is in its life.
type TaskPhase string

// The phases of a task.
const (
	TaskPending TaskPhase = "pending"
	TaskRunning TaskPhase = "running"
	TaskDead    TaskPhase = "dead"
)

// TaskState is what a node says of one task. Its times are by the node's clock.
type TaskState struct {
	Phase                              TaskPhase
	Failed                             bool
	Restarts                           uint64
	StartedAt, FinishedAt, LastRestart time.Time
	// Events are the last ten, oldest first.
	Events []TaskEvent
}

// TaskEventType is the kind of a task's event, in Nomad's spelling.
type TaskEventType string

// TaskEvent is one line of a task's history.
type TaskEvent struct {
	Type             TaskEventType
	At               time.Time
	Message          string
	ExitCode, Signal int
}

// AllocUpdate is a node's report on one of its allocations. A final status means
// that no task of it runs, or ever will again; its volumes may still be mounted.
type AllocUpdate struct {
	ID          structs.AllocID
	Status      ClientStatus
	Description string
	Tasks       TaskStates
	Prepared    bool `codec:",omitempty" since:"2,optional"`
}

// MayReturnTo reports whether the replacement of the allocation, which may be nil, may go on a node that is ineligible or being drained.
func (a *Allocation) MayReturnTo(node *structs.Node) bool {
	return a != nil && a.ReturnsTo == node.ID && node.TakesPlugins() && node.ShutdownRun == "" && !node.Away()
}
