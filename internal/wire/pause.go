package wire

import (
	"time"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/structs"
)

// Servers call these on a node, around the snapshots of an allocation's volumes. Both may be repeated, by any leader.
const (
	// Pause returns once Before has run, the tasks are frozen and the volumes are synced. It fails with errs.Final
	// if the pause has failed or is over, and with errs.Busy while the allocation has another.
	Pause rpc.Method[PauseRequest, Empty] = "Client.Pause"
	// Resume thaws the tasks, and returns once After has run. No Pause with its ID does anything from then on.
	Resume rpc.Method[ResumeRequest, ResumeReply] = "Client.Resume"
)

const (
	// DefaultPauseLimit is the default of max_pause.
	DefaultPauseLimit = 10 * time.Second
	// TaskCommandTimeout is how long each TaskCommand may take.
	TaskCommandTimeout = 5 * time.Minute
)

// TaskCommand is a program and its arguments, to run inside a task.
type TaskCommand struct {
	Task    string
	Command []string
}

// PauseRequest asks a node to hold an allocation still.
type PauseRequest struct {
	Alloc structs.AllocID
	// ID is the same in each repeat, and in no other pause of the allocation.
	ID string
	// Freeze is false to let the tasks run on between Before and After.
	Freeze bool
	// Limit is when the node ends the pause by itself, counted from the freeze. Zero is DefaultPauseLimit.
	Limit time.Duration
	// After runs whatever goes wrong, once Before has been begun.
	Before, After []TaskCommand
}

// ResumeRequest ends a pause.
type ResumeRequest struct {
	Alloc structs.AllocID
	ID    string
}

// ResumeReply says how a pause went.
type ResumeReply struct {
	// Held is true if it was unbroken from before the first answer to Pause until the first Resume. If not, Broken says why.
	Held   bool
	Broken string
	// Frozen is how long the tasks stood still.
	Frozen time.Duration
	// AfterError is empty if every command of After succeeded.
	AfterError string
}
