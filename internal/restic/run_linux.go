package restic

import (
	"cmp"
	"fmt"
	"os/exec"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// runAs runs restic under a host name of its own, unless that is empty. The name is all that restic lets a lock say of its owner.
func runAs(cmd *exec.Cmd, host string, c call) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if c.asDead != "" {
		// With few threads, none has the ID that the lock's process had.
		cmd.SysProcAttr, cmd.Env = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID}, append(slices.Clip(cmd.Env), "GOMAXPROCS=1")
	}
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with its name, and not before the process
		if err := renameHost(cmp.Or(c.asDead, host)); err != nil {
			done <- fmt.Errorf("give restic a host name: %w", err)
			return
		}
		done <- runStarted(cmd, c)
	}()
	return <-done
}

func renameHost(host string) error {
	if host == "" {
		return nil
	}
	if err := unix.Unshare(unix.CLONE_NEWUTS); err != nil {
		return err
	}
	return unix.Sethostname([]byte(host))
}
