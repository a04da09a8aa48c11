package supervisor

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// guard is the life of a RoleGuard. If the supervisor is killed, its task's
// processes become the guard's children. The guard shares the supervisor's lock,
// so the agent waits until they are gone.
func guard() {
	settleIn()
	if err := adoptOrphans(); err != nil {
		exit(err)
	}
	pid, err := syscall.ForkExec("/proc/self/exe", []string{Program, string(RoleProcess), os.Args[2]}, &syscall.ProcAttr{
		Env:   os.Environ(),
		Files: []uintptr{0, 1, 2, parentFD, listenerFD, lockFD},
	})
	if err != nil {
		exit(fmt.Errorf("start the supervisor: %w", err))
	}
	err = errors.Join(unix.Close(parentFD), unix.Close(listenerFD))
	reapUntil(pid)
	killDescendants(killChildren)
	exit(err)
}

func adoptOrphans() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// reapUntil collects children, orphans included, until the given one ends.
func reapUntil(pid int) (status unix.WaitStatus) {
	for {
		reaped, err := unix.Wait4(-1, &status, unix.WALL, nil)
		if reaped == pid || errors.Is(err, unix.ECHILD) {
			return status
		}
	}
}

// killDescendants returns when this process, which adopts orphans, has no child left.
func killDescendants(kill func()) {
	for flags := unix.WNOHANG; ; {
		reaped, err := unix.Wait4(-1, nil, flags|unix.WALL, nil)
		if errors.Is(err, unix.ECHILD) {
			return
		}
		flags = unix.WNOHANG
		if reaped == 0 {
			kill()
			flags = 0
		}
	}
}

// killChildren cannot hit a stranger: a child keeps its ID until this process reaps it.
func killChildren() {
	self := strconv.Itoa(os.Getpid())
	if seen, _ := os.Readlink("/proc/self"); seen != self {
		return // this /proc counts in another PID namespace
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		status, _ := os.ReadFile("/proc/" + entry.Name() + "/status")
		if strings.Contains(string(status), "\nPPid:\t"+self+"\n") {
			_ = unix.Kill(pid, unix.SIGKILL) // it may be dead already
		}
	}
}

// killNamespace kills every other process in the PID namespace that this one is the init of.
func killNamespace() {
	if os.Getpid() == 1 {
		_ = unix.Kill(-1, unix.SIGKILL) // there may be none
	}
}

// tripwire is a pipe that makes the kernel send SIGKILL to a process group when
// either end closes. So the group dies even if supervisor and guard are killed together.
type tripwire [2]int

func newTripwire(group int) (wire tripwire, err error) {
	if err := unix.Pipe2(wire[:], unix.O_CLOEXEC); err != nil {
		return wire, err
	}
	for _, end := range wire {
		for _, setting := range [][2]int{{unix.F_SETOWN, -group}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
			if _, err := unix.FcntlInt(uintptr(end), setting[0], setting[1]); err != nil {
				return wire, err
			}
		}
	}
	return wire, nil
}

func (t tripwire) trip() { _ = unix.Close(t[0]) }
