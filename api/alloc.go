package api

import (
	"context"
	"io"
	"net/http"
	"time"
)

// AllocStub is an allocation in a list.
type AllocStub struct {
	ID, EvalID, Name, Namespace string
	NodeID, NodeName            string
	JobID, JobType              string
	JobVersion                  uint64
	TaskGroup                   string
	// DesiredStatus is run or stop.
	DesiredStatus, DesiredDescription string
	// ClientStatus is pending, running, complete, failed or lost.
	ClientStatus, ClientDescription string
	TaskStates                      map[string]*TaskState
	// DeploymentStatus is nil until the allocation has been found healthy or not, unless it is a canary.
	DeploymentStatus *AllocHealth
	DeploymentID     string
	// Standby is true while it is only being prepared, and its predecessor runs on.
	Standby                            bool `json:",omitempty"`
	PreviousAllocation, NextAllocation string
	RescheduleTracker                  *RescheduleTracker
	Indexes
	Times
}

// Alloc is one instance of a group on one node.
type Alloc struct {
	AllocStub
	Job *Job `json:",omitempty"`
	// Resources and TaskResources are an older form of AllocatedResources.
	Resources          *Resources
	TaskResources      map[string]*Resources
	AllocatedResources *AllocatedResources
	Metrics            *AllocMetric
	DesiredTransition  DesiredTransition

	// Claims and Steps say how far its volumes have come, and what they wait for.
	Claims []*Claim       `json:",omitempty"`
	Steps  []*PendingStep `json:",omitempty"`
}

// AllocHealth is an allocation's part in its deployment. Healthy is nil until there is a verdict.
type AllocHealth struct {
	Healthy *bool
	Canary  bool
}

// DesiredTransition says whether an allocation was stopped in order to be placed again.
type DesiredTransition struct{ Migrate bool }

// RescheduleTracker lists the recent failures of an allocation's predecessors.
type RescheduleTracker struct{ Events []RescheduleEvent }

// RescheduleEvent is one replacement of a failed allocation.
type RescheduleEvent struct {
	// RescheduleTime is in Unix nanoseconds.
	RescheduleTime          int64
	PrevAllocID, PrevNodeID string
	Delay                   time.Duration
}

// AllocatedResources is what an allocation holds on its node.
type AllocatedResources struct {
	Tasks  map[string]TaskAllocation
	Shared SharedAllocation
}

// TaskAllocation is what one task holds.
type TaskAllocation struct {
	DeviceIDs []string     `json:",omitempty"`
	CPU       CPUResources `json:"Cpu"`
	Memory    MemoryResources
}

// SharedAllocation is what a group's tasks hold together.
type SharedAllocation struct {
	DiskMB int64
	Ports  []PortMapping
	// Networks has one entry, for the host's network, if there are ports.
	Networks []*NetworkResource
}

// PortMapping is a port that an allocation holds.
type PortMapping struct {
	Label     string
	Value, To int
	HostIP    string
}

// TaskState is what a node says of one task.
type TaskState struct {
	// State is pending, running or dead.
	State                              string
	Failed                             bool
	Restarts                           uint64
	LastRestart, StartedAt, FinishedAt time.Time
	Events                             []TaskEvent
}

// TaskEvent is one line of a task's history.
type TaskEvent struct {
	Type string
	// Time is in Unix nanoseconds.
	Time             int64
	DisplayMessage   string
	ExitCode, Signal int
}

// AllocStopReply is what stopping an allocation did.
type AllocStopReply struct {
	EvalID string
	Index  uint64
}

// LogFrame is a piece of a task's log, or of a file. One with no data only shows that the stream lives.
type LogFrame struct {
	Data   []byte `json:",omitempty"`
	File   string `json:",omitempty"`
	Offset int64  `json:",omitempty"`
	// FileEvent is "file truncated" or "file deleted", for a file that is followed.
	FileEvent string `json:",omitempty"`
}

// LogQuery says which of an allocation's logs to read.
type LogQuery struct {
	Task           string
	Stderr, Follow bool
	// Offset counts bytes from the oldest that is kept or, with FromEnd, back from the newest.
	Offset  int64
	FromEnd bool
}

// Allocs lists allocations by ID.
func (c *Client) Allocs(ctx context.Context, q Query) ([]*AllocStub, Meta, error) {
	return read[[]*AllocStub](ctx, c, path("allocations"), q)
}

// Alloc reads one allocation.
func (c *Client) Alloc(ctx context.Context, id string, q Query) (*Alloc, Meta, error) {
	return read[*Alloc](ctx, c, path("allocation", id), q)
}

// StopAlloc stops an allocation, so that it is placed again.
func (c *Client) StopAlloc(ctx context.Context, id string) (*AllocStopReply, error) {
	return send[*AllocStopReply](ctx, c, http.MethodPut, path("allocation", id, "stop"), nil)
}

// Logs copies a task's log to w. The status is 404 until the task has started.
func (c *Client) Logs(ctx context.Context, allocID string, q LogQuery, w io.Writer) error {
	values := params("task", q.Task, "type", "stdout")
	if q.Stderr {
		values.Set("type", "stderr")
	}
	return c.copyFrames(ctx, path("client", "fs", "logs", allocID), values, ReadRange{Offset: q.Offset, FromEnd: q.FromEnd, Follow: q.Follow}, w)
}

// AllocRestartRequest names a task, or none for all that run. AllTasks asks for those that have finished too.
type AllocRestartRequest struct {
	TaskName string
	AllTasks bool
}

// AllocSignalRequest names a task, or none for all that run.
type AllocSignalRequest struct{ Task, Signal string }

// RestartAlloc returns once the tasks have stopped. They start again on the mounts that they had.
func (c *Client) RestartAlloc(ctx context.Context, id string, r AllocRestartRequest) error {
	return c.do(ctx, http.MethodPut, path("client", "allocation", id, "restart"), r)
}

// SignalAlloc sends a signal to the main process of tasks.
func (c *Client) SignalAlloc(ctx context.Context, id string, r AllocSignalRequest) error {
	return c.do(ctx, http.MethodPut, path("client", "allocation", id, "signal"), r)
}
