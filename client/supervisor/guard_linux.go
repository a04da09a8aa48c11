package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// KillGrace is how long a supervisor that should have killed its task gets before
// it is killed itself. It is half of the margin that the servers add to a lease.
const KillGrace = time.Second

// Guard is the whole life of a guard, whose goroutines end with the process. It
// runs a supervisor, and sees to it that the task outlives neither that nor its
// lease. It shares the supervisor's lock, so the agent waits until the task is gone.
//
// Descendants are the guard's own to kill. killRest, if set, is for the rest of a
// task whose supervisor has died, and is called until it reports that all is gone.
func Guard(killRest func(GuardConfig) (gone bool)) {
	resetProcess()
	g := guard{timer: -1, pidfd: -1}
	if err := g.start(); err != nil {
		exit(fmt.Errorf("start the supervisor: %w", err))
	}
	err := errors.Join(unix.Close(parentFD), unix.Close(listenerFD))
	if g.Leased {
		go g.enforceLease()
	}
	status := reaper(ignoreExits).until(g.pid)
	reaper(ignoreExits).killDescendants(killChildren)
	// A supervisor that has seen to its task exits with 0 or 1.
	if died := status.Signaled() || status.ExitStatus() > 1; died && g.Leased {
		for killRest != nil && !killRest(g.GuardConfig) {
			g.syncAndRecord()
			time.Sleep(KillGrace / 4)
		}
		g.syncAndRecord()
	}
	exit(err)
}

type guard struct {
	GuardConfig
	// timer is shared with the supervisor, which keeps it set to when it will be overdue.
	timer      int
	overdue    atomic.Bool
	pid, pidfd int
}

func (g *guard) start() (err error) {
	if err := errors.Join(json.Unmarshal([]byte(os.Getenv(GuardVariable)), &g.GuardConfig), adoptOrphans()); err != nil {
		return err
	}
	attr := &syscall.ProcAttr{
		Env:   os.Environ(),
		Files: []uintptr{0, 1, 2, parentFD, listenerFD, lockFD},
		Sys:   &syscall.SysProcAttr{Cloneflags: g.Namespaces, PidFD: &g.pidfd},
	}
	if g.Leased {
		if g.timer, err = unix.TimerfdCreate(unix.CLOCK_BOOTTIME, unix.TFD_CLOEXEC); err != nil {
			return os.NewSyscallError("timerfd_create", err)
		}
		attr.Files = append(attr.Files, uintptr(g.timer))
	}
	// The supervisor's end shows on this pipe. Waiting for it would not do: the init of a PID namespace outlasts a frozen task.
	alive, held, err := os.Pipe()
	if err != nil {
		return err
	}
	defer held.Close()
	attr.Files = append(attr.Files, held.Fd())
	go func() {
		_, _ = alive.Read(make([]byte, 1))
		KillPaused(g.StateDir)
	}()
	g.pid, err = syscall.ForkExec("/proc/self/exe", []string{Program, string(g.Role), os.Args[2]}, attr)
	return err
}

func (g *guard) enforceLease() {
	// What freezes the agent's service, and the supervisor in it, must miss the guard.
	Unfreeze(os.Getpid())
	for {
		if _, err := unix.Read(g.timer, make([]byte, 8)); !errors.Is(err, unix.EINTR) {
			break
		}
	}
	g.overdue.Store(true)
	_ = unix.PidfdSendSignal(g.pidfd, unix.SIGKILL, nil, 0) // it may have ended just now
	Unfreeze(g.pid)
}

// syncAndRecord does what a supervisor that was killed could not. Without the flush, the
// kernel would write to the volumes after they have moved.
func (g *guard) syncAndRecord() {
	for _, volume := range g.Volumes {
		SyncVolume(volume)
	}
	if g.overdue.Load() {
		if err := os.WriteFile(g.StateDir+"/"+ExpiredFile, nil, 0o600); err != nil {
			fmt.Fprintln(os.Stderr, "record the lease's expiry:", err)
		}
	}
}
