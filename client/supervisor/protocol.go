package supervisor

import (
	"encoding/json"
	"syscall"
	"time"

	"github.com/pannier-io/pannier/client/logs"
)

// Program is a supervisor's first argument. The second is its Role, and the third
// names its task for whoever runs ps.
const Program = "pannier-supervisor"

// Role is the kind of work that a supervisor process does. That of any guard ends in RoleGuard.
type Role string

const (
	// RoleProcess runs a Process.
	RoleProcess Role = "process"
	// RoleGuard runs a RoleProcess, and kills whatever that leaves behind. It is for
	// tasks that have a lease, or no PID namespace to do so.
	RoleGuard Role = "guard"
)

// GuardVariable is the environment variable that holds a guard's GuardConfig.
const GuardVariable = "PANNIER_GUARD"

// GuardConfig describes the supervisor that a guard is to run.
type GuardConfig struct {
	Role Role
	// Namespaces are the supervisor's clone flags.
	Namespaces uintptr
	StateDir   string
	// Leased has the guard kill a supervisor that outstays its lease, and flush the Volumes, which are host paths.
	Leased  bool
	Volumes []string
	// Driver is for the guard of a driver that has its own.
	Driver json.RawMessage `json:",omitempty"`
}

// The files that a supervisor inherits.
const (
	// parentFD is a socket on which the agent sends a Setup and then a Launch, and
	// gets a Reply to each. If it closes before the Launch, the supervisor exits.
	parentFD = 3 + iota
	// listenerFD is the control socket. A connection carries one Request and its Reply.
	listenerFD
	// lockFD holds a flock, so that a dead supervisor can be told from a slow one.
	lockFD
	// guardTimerFD comes with Setup.Leased. The guard kills the supervisor when it fires.
	guardTimerFD
)

// The files that a supervisor writes in the state folder.
const (
	// ExitFile holds an Exit.
	ExitFile = "exit.json"
	// ExpiredFile exists once the lease has expired.
	ExpiredFile = "lease-expired"
	// FreezerFile holds the folder of the cgroup that the task is paused in, if it has one. The driver may write it instead.
	FreezerFile = "freezer"
)

// Setup describes the task.
type Setup struct {
	StateDir string
	Task     string
	// LogDir is empty to discard the output.
	LogDir   string
	Rotation logs.Rotation

	KillSignal  syscall.Signal
	KillTimeout time.Duration
	// Leased is true if a guard holds the lease as well.
	Leased bool
	Order  StopOrder

	// Confined supervisors share their task's root, so the folders that they hold
	// open must not lead anywhere else.
	Confined bool
	// Workload is read according to the Role.
	Workload json.RawMessage
}

// StopOrder is a drivers.StopOrder.
type StopOrder struct {
	File  string
	Rank  int
	Limit time.Duration
}

// Launch starts the task. The volumes come with it, as open files.
type Launch struct {
	// Deadline is on the boot clock, or zero for no lease.
	Deadline time.Duration
}

// Op is what a Request asks for.
type Op string

const (
	// OpWait is answered when the task is gone and its volumes are released.
	OpWait Op = "wait"
	// OpStop sends the kill signal, and SIGKILL after the kill timeout.
	OpStop Op = "stop"
	// OpKill sends SIGKILL, and ends a supervisor that has launched nothing.
	OpKill Op = "kill"
	// OpSignal sends Request.Signal.
	OpSignal Op = "signal"
	// OpRenew moves the lease's deadline to Request.Deadline.
	OpRenew Op = "renew"
	// OpCut brings it forward to Request.Deadline.
	OpCut Op = "cut"
	// OpExec runs Request.Command. It comes with three pipes, for input, output and errors,
	// is followed by any number of ExecUpdates, and is answered when the output has ended.
	OpExec Op = "exec"
	// OpCheckPause asks whether the task can be paused.
	OpCheckPause Op = "check-pause"
	// OpPause is answered when the task is frozen, which it stays until Request.Deadline at most. Request.Pause names the pause.
	OpPause Op = "pause"
	// OpResume ends that pause, and fails unless it has held until then.
	OpResume Op = "resume"
)

// Request is a message on the control socket.
type Request struct {
	Op       Op
	Signal   syscall.Signal `json:",omitempty"`
	Deadline time.Duration  `json:",omitempty"`
	Command  *Command       `json:",omitempty"`
	Pause    string         `json:",omitempty"`
}

// Command is one to run inside the task.
type Command struct {
	Args []string
	TTY  bool
	Size TerminalSize
}

// ExecUpdate is news for a Command that runs.
type ExecUpdate struct {
	Size *TerminalSize `json:",omitempty"`
	// EndOfInput means that all the input has been written to its pipe.
	EndOfInput bool `json:",omitempty"`
}

// TerminalSize is in characters.
type TerminalSize struct{ Rows, Columns uint16 }

// Reply answers any message.
type Reply struct {
	Error        string `json:",omitempty"`
	LeaseExpired bool   `json:",omitempty"`
	Exit         *Exit  `json:",omitempty"`
	// Exec is in every answer to an OpExec, unless the supervisor is too old to know that.
	Exec *ExecResult `json:",omitempty"`
	// Pause is the same for the requests about a pause.
	Pause *PauseResult `json:",omitempty"`
}

// PauseResult says what kind the Reply's error is.
type PauseResult struct{ NotRunning bool }

// ExecResult has a Command's exit status, or else says what kind the Reply's error is.
type ExecResult struct {
	Code                   int
	NotRunning, BadCommand bool
}

// Exit says how a task ended.
type Exit struct {
	Version   int
	Code      int
	Signal    int
	OOMKilled bool
	At        time.Time
	// LeaseExpired repeats ExpiredFile, which a full disk may have refused.
	LeaseExpired bool
}

const exitVersion = 1

// Process is the workload of RoleProcess. Its paths are as the task sees them.
type Process struct {
	Command string
	Args    []string
	Env     []string
	// TaskDir is the base of a relative command. A bare name is looked for in
	// LocalDir, in TaskDir and along PATH.
	TaskDir, LocalDir string
	WorkDir           string
	// User is nil to keep the supervisor's.
	User    *syscall.Credential
	Cgroup  Cgroup
	Sandbox *Sandbox
}

// Cgroup names the folders of a task's control group, if it has one.
type Cgroup struct {
	V1 []string
	V2 string
	// Freezer is the one of V1 that can be frozen, if any.
	Freezer string
}

// Sandbox is a task's own file system. The supervisor must have been started in
// new mount and PID namespaces.
type Sandbox struct {
	// Root is a host folder.
	Root  string
	Binds []Bind
	// Masks are paths in the sandbox to cover up.
	Masks []string
	// Overlays are files to show inside the Binds, read-only as those may be.
	Overlays []Bind
	// Files are paths in the sandbox that no volume may hide.
	Files []string
	// Volumes match the files that come with the Launch, which are detached mounts.
	Volumes []Volume
	// Hostname is set only if the supervisor has a namespace for it.
	Hostname string `json:",omitempty"`
	// Privileged leaves the task the supervisor's capabilities.
	Privileged bool `json:",omitempty"`
}

// Bind shows a host path in a sandbox.
type Bind struct {
	Source, Target string
	ReadOnly       bool
	// Recursive includes the mounts below Source.
	Recursive bool
	// Devices lets device files be opened.
	Devices bool
}

// Volume says where and how to attach a mount.
type Volume struct {
	Target   string
	ReadOnly bool
	// Propagation is MS_PRIVATE, MS_SLAVE or MS_SHARED.
	Propagation uint64
	// Assigned opens a character device to the task's user, as any block device is.
	Assigned bool `json:",omitempty"`
}
