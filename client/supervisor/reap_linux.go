package supervisor

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func adoptOrphans() error {
	return os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
}

// reaper collects this process's children, orphans included, and hears of each exit.
type reaper func(pid int, status unix.WaitStatus)

func ignoreExits(int, unix.WaitStatus) {}

func (r reaper) reap(flags int) (pid int, status unix.WaitStatus, err error) {
	if pid, err = unix.Wait4(-1, &status, flags|unix.WALL, nil); pid > 0 {
		r(pid, status)
	}
	return pid, status, err
}

// until returns when the given child has ended.
func (r reaper) until(pid int) unix.WaitStatus {
	for {
		if reaped, status, err := r.reap(0); reaped == pid || errors.Is(err, unix.ECHILD) {
			return status
		}
	}
}

// killDescendants returns when this process, which adopts orphans, has no child left.
func (r reaper) killDescendants(kill func()) {
	for flags := unix.WNOHANG; ; {
		reaped, _, err := r.reap(flags)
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
	for _, pid := range Processes() {
		if strings.Contains(ReadProc(pid, "status"), "\nPPid:\t"+strconv.Itoa(os.Getpid())+"\n") {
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
