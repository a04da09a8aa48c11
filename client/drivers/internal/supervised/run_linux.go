package supervised

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/supervisor"
	"github.com/pannier-io/pannier/structs/errs"
)

// The agent's files in a state folder.
const (
	socketFile = "supervisor.sock"
	lockFile   = "supervisor.lock"
	crashFile  = "supervisor.log"
	// launchedFile is empty, and was last modified when the task was launched.
	launchedFile = "launched"
)

const abandonTimeout = 30 * time.Second

// Run is one run of a task. A driver embeds it, and wraps Launch, Wait and Destroy
// to make a drivers.Task.
type Run struct {
	dir       string
	startedAt time.Time
	setupConn *net.UnixConn // nil if adopted
	child     *os.Process   // nil if adopted
	reapOnce  sync.Once
	exit      atomic.Pointer[drivers.Exit]

	destroying sync.Mutex
	destroyed  bool
	// Remove, if set, frees what the driver made for the run, once the supervisor is gone.
	Remove func(context.Context) error
	// KillTask, if set, kills the task's processes without the supervisor's help.
	KillTask func(context.Context) error
	// Nested is set before Launch. The driver calls UnmountNested when the task is gone.
	Nested []NestedMount
}

// At returns whatever run a state folder holds, if only to destroy it.
func At(stateDir string) *Run { return &Run{dir: stateDir} }

// Adopt returns the run that was launched in a state folder.
func Adopt(stateDir string) (*Run, error) {
	r := At(stateDir)
	info, err := os.Stat(r.path(launchedFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, drivers.ErrNoTask
	} else if err != nil {
		return nil, err
	}
	r.startedAt = info.ModTime()
	return r, nil
}

func (r *Run) path(name string) string { return filepath.Join(r.dir, name) }

// Clear destroys an earlier run to make way for the next, unless there must be none.
func (r *Run) Clear(ctx context.Context) error {
	if err := r.Destroy(ctx); err != nil {
		return fmt.Errorf("destroy the task's last run: %w", err)
	}
	if r.leaseExpired() {
		return drivers.ErrLeaseExpired
	}
	return nil
}

func (r *Run) leaseExpired() bool {
	if exit := r.exit.Load(); exit != nil && exit.LeaseExpired {
		return true
	}
	_, err := os.Stat(r.path(supervisor.ExpiredFile))
	return err == nil
}

// Launch starts the task, and closes the volumes.
func (r *Run) Launch(ctx context.Context, deadline drivers.BootTime, volumes []*os.File) error {
	defer CloseAll(volumes)
	if r.setupConn == nil || !r.startedAt.IsZero() {
		return errs.Errorf(errs.Conflict, "the task was launched already")
	}
	defer r.hangUp()
	if len(r.Nested) > 0 {
		nestedMu.Lock()
		defer nestedMu.Unlock()
		if err := r.recordNested(); err != nil {
			return r.Abandon(ctx, err)
		}
	}
	r.startedAt = time.Now()
	// Recorded first, so that no task runs that Adopt would miss.
	if err := os.WriteFile(r.path(launchedFile), nil, 0o600); err != nil {
		return err
	}
	if err := r.order(ctx, supervisor.Launch{Deadline: time.Duration(deadline)}, volumes); err != nil {
		return r.Abandon(ctx, err)
	}
	return nil
}

// Abandon destroys a run that could not start, even if ctx has ended, and returns the cause.
func (r *Run) Abandon(ctx context.Context, cause error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), abandonTimeout)
	defer cancel()
	if err := r.Destroy(ctx); err != nil {
		return fmt.Errorf("%w (and the clean-up failed: %w)", cause, err)
	}
	return cause
}

// StartedAt implements drivers.Task.
func (r *Run) StartedAt() time.Time { return r.startedAt }

// Wait implements drivers.Task, but a lost supervisor's task may be the driver's to kill.
func (r *Run) Wait(ctx context.Context) (drivers.Exit, error) {
	if known, ended := r.Ended(); ended {
		return known, nil
	}
	reply, err := r.ask(ctx, supervisor.Request{Op: supervisor.OpWait})
	if err != nil && !errors.Is(err, drivers.ErrNotRunning) {
		return drivers.Exit{}, err
	}
	reported := reply.Exit
	if reported == nil {
		supervisor.KillPaused(r.dir)
		// An init process gives up its lock before its namespace is empty, but ends only after.
		r.reap()
		reported = r.recordedExit()
	}
	exit := r.exitOf(reported)
	r.exit.CompareAndSwap(nil, &exit)
	return *r.exit.Load(), nil
}

// Exited implements drivers.Task.
func (r *Run) Exited() (drivers.Exit, bool) {
	alive := r.mayBeAlive() // first, as a supervisor records the exit before it goes
	reported := r.recordedExit()
	return r.exitOf(reported), reported != nil || !alive
}

// exitOf takes nil for a supervisor that has reported nothing.
func (r *Run) exitOf(reported *supervisor.Exit) drivers.Exit {
	exit := drivers.Exit{Code: -1, Lost: true, At: time.Now()}
	if reported != nil {
		exit = drivers.Exit{
			Code: reported.Code, Signal: reported.Signal, At: reported.At,
			OOMKilled: reported.OOMKilled, LeaseExpired: reported.LeaseExpired,
		}
	}
	exit.LeaseExpired = exit.LeaseExpired || r.leaseExpired()
	return exit
}

// Ended returns the exit that Wait has found, if any.
func (r *Run) Ended() (drivers.Exit, bool) {
	if known := r.exit.Load(); known != nil {
		return *known, true
	}
	return drivers.Exit{}, false
}

// recordedExit returns nil if the record is missing, or was torn by a power cut.
func (r *Run) recordedExit() *supervisor.Exit {
	var exit supervisor.Exit
	if data, err := os.ReadFile(r.path(supervisor.ExitFile)); err != nil || json.Unmarshal(data, &exit) != nil {
		return nil
	}
	return &exit
}

func (r *Run) reap() {
	r.reapOnce.Do(func() {
		if r.child != nil {
			defer r.wakeIfSlow()()
			_, _ = r.child.Wait() // the exit that matters is the task's
		}
	})
}

// Stop implements drivers.Task.
func (r *Run) Stop(ctx context.Context) error {
	return r.tell(ctx, supervisor.Request{Op: supervisor.OpStop})
}

// Signal implements drivers.Task.
func (r *Run) Signal(ctx context.Context, name string) error {
	signal, err := ParseSignal(name)
	if err != nil {
		return err
	}
	reply, err := r.ask(ctx, supervisor.Request{Op: supervisor.OpSignal, Signal: signal})
	if err != nil {
		return err
	}
	return errorOf(reply)
}

// RenewLease implements drivers.Task.
func (r *Run) RenewLease(ctx context.Context, deadline drivers.BootTime) error {
	if err := r.tell(ctx, supervisor.Request{Op: supervisor.OpRenew, Deadline: time.Duration(deadline)}); err != nil {
		return err
	}
	if r.leaseExpired() {
		return drivers.ErrLeaseExpired
	}
	return nil
}

// CutLease implements drivers.Task.
func (r *Run) CutLease(ctx context.Context, deadline drivers.BootTime) error {
	return r.tell(ctx, supervisor.Request{Op: supervisor.OpCut, Deadline: time.Duration(deadline)})
}

// Destroy implements drivers.Task.
func (r *Run) Destroy(ctx context.Context) error {
	r.destroying.Lock()
	defer r.destroying.Unlock()
	if r.destroyed {
		return nil // the folder may hold the next run by now
	}
	r.hangUp()
	if err := r.Kill(ctx); err != nil {
		return err
	}
	if _, err := r.Wait(ctx); err != nil {
		return err
	}
	r.reap()
	if r.Remove != nil {
		if err := r.Remove(ctx); err != nil {
			return err
		}
	}
	if err := r.UnmountNested(); err != nil {
		return err
	}
	for _, name := range []string{launchedFile, supervisor.ExitFile, supervisor.FreezerFile, socketFile, crashFile, lockFile} {
		if err := os.Remove(r.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	r.destroyed = true
	return nil
}

// tell sends a request that is moot once the task has ended.
func (r *Run) tell(ctx context.Context, request supervisor.Request) error {
	reply, err := r.ask(ctx, request)
	if err != nil && !errors.Is(err, drivers.ErrNotRunning) {
		return err
	}
	return errorOf(reply)
}

// ask tries until the supervisor answers or is known to be gone.
func (r *Run) ask(ctx context.Context, request supervisor.Request) (reply supervisor.Reply, err error) {
	waking := false
	for pause := time.Millisecond; r.exit.Load() == nil; pause = min(2*pause, 100*time.Millisecond) {
		// A wait is slow by nature, until it fails and only the guard is left to wait for.
		if !waking && (request.Op != supervisor.OpWait || err != nil) {
			waking = true
			defer r.wakeIfSlow()()
		}
		if reply, err = r.askOnce(ctx, request); err == nil {
			return reply, nil
		}
		if r.recordedExit() != nil || !r.mayBeAlive() {
			break
		}
		select {
		case <-ctx.Done():
			return reply, ctx.Err()
		case <-time.After(pause):
		}
	}
	return reply, drivers.ErrNotRunning
}

func (r *Run) dial() (conn *net.UnixConn, err error) {
	err = r.withSocketPath(func(path string) (err error) {
		conn, err = net.DialUnix("unix", nil, &net.UnixAddr{Net: "unix", Name: path})
		return err
	})
	return conn, err
}

func (r *Run) askOnce(ctx context.Context, request supervisor.Request) (reply supervisor.Reply, err error) {
	conn, err := r.dial()
	if err != nil {
		return reply, err
	}
	defer conn.Close()
	return exchange(ctx, conn, request, nil)
}

func (r *Run) mayBeAlive() bool {
	lock, err := os.Open(r.path(lockFile))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ENOTDIR)
	}
	defer lock.Close()
	return unix.Flock(int(lock.Fd()), unix.LOCK_SH|unix.LOCK_NB) != nil
}
