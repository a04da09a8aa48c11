package hook

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/taskenv"
	"github.com/pannier-io/pannier/structs/workload"
)

// Alloc is an allocation as its hooks see it. It is safe for concurrent use, and never blocks.
type Alloc interface {
	// Current returns it as the servers last sent it.
	Current() *workload.Allocation
	// Facts are those of a task with no settings of its own.
	Facts() taskenv.Facts
	Dir() allocdir.Dir
	Logger() hclog.Logger
	// Restored reports whether an earlier agent may have launched its tasks.
	Restored() bool

	// Alert adds an event to each running task, and tells the servers at once.
	Alert(kind workload.TaskEventType, message string)
	// Queue is for a start step that is about to wait for an earlier allocation to end. It calls each task's Queued.
	Queue()
	// Revoke stops it at once, unless it is stopping already.
	Revoke()
	// Expire stops it at once and for good, as its lease has run out.
	Expire()
	Expired() bool
}

// Task is a task as its hooks see it, across its runs. It is safe for concurrent use.
type Task interface {
	// Config returns it as the job now has it.
	Config() *workload.Task
	// Facts are those of its latest run.
	Facts() taskenv.Facts
	Capabilities() drivers.Capabilities
	// LeaseStopTime is how long after its lease's deadline it may run, as it waits for its turn and stops.
	LeaseStopTime() time.Duration
	Logger() hclog.Logger
	// Dead reports whether it will never run again.
	Dead() bool
	Running() bool
	Event(kind workload.TaskEventType, message string)

	// Healthy reports whether the present run has been marked, by this agent or an earlier one.
	Healthy() bool
	MarkHealthy()

	// Fail stops the present run, if any, with an event. The restart policy says what follows.
	Fail(kind workload.TaskEventType, cause error)
	// Restart stops the present run, if any, and starts another, at no cost in restart attempts.
	Restart(reason string)

	// These go to the present run. With none, the error is drivers.ErrNotRunning.
	Signal(ctx context.Context, signal string) error
	Exec(ctx context.Context, spec drivers.ExecSpec) (exitCode int, err error)
	// Address returns the IP address that its driver has given it.
	Address(ctx context.Context) (string, error)
	Pin(ctx context.Context, cores []int) error
	// Usage measures the present run.
	Usage(ctx context.Context) (drivers.Usage, error)
	RenewLease(ctx context.Context, deadline drivers.BootTime) error
	Pauser() (drivers.Pauser, error)
	// Kill goes on killing the present run by force until the context ends.
	Kill(ctx context.Context)
}

// EventWaiting says what holds a task up. Each replaces one that came just before it.
const EventWaiting workload.TaskEventType = "Waiting"
