// Package drivers says how the client runs one task, whatever runs it. The
// drivers themselves are in the packages below; package builtin makes them.
//
// Each run of a task has a supervisor process, which outlives the agent, writes
// the logs, holds the lease and records the exit. A run goes
//
//	Prepare → Launch → Wait → Destroy
//
// and a restart is a new run in the same state folder. A Task owns no goroutine
// and no connection between calls: an agent that shuts down cancels its calls,
// and its successor calls Adopt.
package drivers

import (
	"context"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// Driver runs tasks of one kind. It is safe for concurrent use.
type Driver interface {
	// Capabilities never change.
	Capabilities() Capabilities

	// Fingerprint says whether the driver can run tasks now. It is cheap enough
	// to call every few seconds.
	Fingerprint(ctx context.Context) Fingerprint

	// Prepare does all that needs no volume: it starts the supervisor, builds the
	// sandbox, pulls the image. Call it while the claims still wait. The sources
	// of the mounts need not exist yet. It first destroys what an earlier run left
	// in the state folder. A task that is never launched must be destroyed, or goes
	// with the agent.
	//
	// An error of class errs.Invalid or errs.Denied will recur, so a
	// restart is of no use. It returns ErrLeaseExpired if an earlier run's lease did.
	Prepare(ctx context.Context, spec *TaskSpec) (Task, error)

	// Adopt finds the run that an earlier agent launched in the state folder, by
	// its supervisor's socket. If the run has ended, Wait says how at once. It
	// returns ErrNoTask if nothing was launched there, or the run was destroyed.
	Adopt(ctx context.Context, stateDir string) (Task, error)
}

// Fetcher is a Driver whose tasks need something from afar.
type Fetcher interface {
	// Fetch does the part of Prepare that is slow or may be refused, and leaves nothing to destroy. The spec has no volumes and no network.
	Fetch(ctx context.Context, spec *TaskSpec) error
}

// HostUsers is a Driver whose tasks run as users of the host.
type HostUsers interface {
	// LoginVariables returns HOME, USER and LOGNAME for a TaskSpec.User. It returns
	// nil if the agent's own apply, or Prepare will refuse the user.
	LoginVariables(user string) map[string]string
}

// MountViewer is a Driver whose tasks are started by another process, which may not see what the agent mounts.
type MountViewer interface {
	SeesMount(path string) bool
}

// Addresser is a Task that has an IP address of its own.
type Addresser interface {
	Address(ctx context.Context) (string, error)
}

// Usage is what a run holds now, and what it has used since its launch.
type Usage struct {
	UserCPU, SystemCPU time.Duration
	// Memory is in bytes, and includes RSS and Cache. Without a cgroup only RSS is known, which counts shared pages for each process.
	Memory, RSS, Cache, Swap uint64
	ReadBytes, WrittenBytes  uint64
}

// Measurer is a Task that can say what it uses.
type Measurer interface {
	Usage(ctx context.Context) (Usage, error)
}

// Pinner is a Task whose processors can be changed as it runs.
type Pinner interface {
	Pin(ctx context.Context, cores []int) error
}

// Task is one run of a task. Once Launch has returned, it is safe for concurrent use.
type Task interface {
	// Launch mounts the volumes and starts the task. Call it once. The deadline is
	// the lease's, or zero for no lease; if it has passed, the error is
	// ErrLeaseExpired. After an error nothing runs and no mount is held.
	Launch(ctx context.Context, deadline BootTime) error

	// StartedAt is when the task was launched.
	StartedAt() time.Time

	// Exited reports at once whether the run is over, and how it ended. Only Wait says that nothing is left of it.
	Exited() (Exit, bool)

	// Wait returns once all the task's processes are gone and it holds no mount, so
	// that its volumes can be unmounted. Its only error is the context's.
	Wait(ctx context.Context) (Exit, error)

	// Stop sends the kill signal, and SIGKILL after the kill timeout. It returns at
	// once, and the supervisor carries on even if the agent dies. Stopping a task
	// that is stopping or has ended does nothing.
	Stop(ctx context.Context) error

	// Kill has SIGKILL sent to the task. A supervisor that does not answer within a
	// second is killed with it, and the run ends as Lost. Kill does not wait for the
	// end. It can be repeated, and called during Launch.
	Kill(ctx context.Context) error

	// Signal sends a signal, named as in "SIGHUP", to the task's main process.
	Signal(ctx context.Context, signal string) error

	// Exec runs a command inside the task, with all its confinement. It returns the exit
	// status, or 128 plus the signal, once the output has been written. The command is
	// killed when the context ends or the agent dies; it and all that it leaves behind
	// end with the task. A command that cannot be run is an errs.Invalid. A task that is
	// not running, or whose supervisor is too old for this, is an errs.Conflict.
	Exec(ctx context.Context, spec ExecSpec) (exitCode int, err error)

	// RenewLease moves the lease's deadline, never backwards. It returns
	// ErrLeaseExpired if the old one has passed. It does nothing to a task that has
	// no lease, or that has ended for another reason.
	RenewLease(ctx context.Context, deadline BootTime) error
	// CutLease is RenewLease for a deadline that may only move backwards. It fails for a supervisor from before format 2.
	CutLease(ctx context.Context, deadline BootTime) error

	// Destroy kills what still runs and frees what the run held. It keeps the logs,
	// and the record of an expired lease. It can be repeated. It takes some
	// milliseconds; volumes need not wait for it, but the next Prepare must. An error
	// of class errs.Busy is a mount of the run's that is in use on the host.
	Destroy(ctx context.Context) error
}

var (
	// ErrNoTask means that there is nothing to adopt.
	ErrNoTask = errs.Errorf(errs.NotFound, "no task was launched")
	// ErrLeaseExpired means that the task's allocation must never start again.
	ErrLeaseExpired = errs.Errorf(errs.Stale, "the allocation's lease has expired")
)

// Capabilities are what a driver can do.
type Capabilities struct {
	// Isolated tasks see their folders at AllocPath, LocalPath and SecretsPath, and
	// each Mount at its target. Other tasks see the host's paths, and cannot have mounts.
	Isolated bool
	// Image means that the task brings its own environment, so the agent's
	// variables, PATH above all, are not to be passed on.
	Image bool
}

// Fingerprint is a driver's state on this node.
type Fingerprint struct {
	Detected bool
	Healthy  bool
	// Description says why the driver is unusable, or what it does without.
	Description string
	// Attributes are for the node, under their full names: "driver.exec" = "1".
	Attributes map[string]string
}

// Exit says how a run ended.
type Exit struct {
	// Code is the exit status, or 128 plus the signal.
	Code int
	// Signal is the number of the signal that ended the task, if known.
	Signal    int
	OOMKilled bool
	// LeaseExpired means that the allocation must never start again.
	LeaseExpired bool
	// Lost means that the supervisor was killed or the machine restarted. The task
	// is gone, and Code is -1.
	Lost bool
	At   time.Time
}

// Successful reports whether the task ended well, and of its own accord or when asked.
func (e Exit) Successful() bool { return e.Code == 0 && !e.Lost && !e.LeaseExpired }
