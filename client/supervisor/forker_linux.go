package supervisor

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// forker is a thread that forks the task and then ends. Control groups of
// version 1 and limits on privilege belong to a thread, so the task has them from
// its first instruction while the supervisor stays free of them.
type forker struct {
	cgroup *os.File // of version 2
	job    chan func()
}

func newForker(cgroup Cgroup, unprivileged bool) (f *forker, err error) {
	f = &forker{job: make(chan func())}
	if cgroup.V2 != "" {
		if f.cgroup, err = os.Open(cgroup.V2); err != nil {
			return nil, err
		}
	}
	ready := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread is not used again
		err := joinCgroups(cgroup.V1)
		if err == nil && unprivileged {
			err = renouncePrivileges()
		}
		ready <- err
		(<-f.job)()
	}()
	return f, <-ready
}

// fork can be called once.
func (f *forker) fork(program string, args []string, attr *syscall.ProcAttr) (pid int, err error) {
	if f.cgroup != nil {
		defer f.cgroup.Close()
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, int(f.cgroup.Fd())
	}
	done := make(chan struct{})
	f.job <- func() {
		pid, err = syscall.ForkExec(program, args, attr)
		close(done)
	}
	<-done
	return pid, err
}

// joinCgroups moves only the calling thread, which also spares it a kernel-wide
// lock that takes milliseconds.
func joinCgroups(dirs []string) error {
	for _, dir := range dirs {
		if err := os.WriteFile(dir+"/tasks", []byte("0"), 0); err != nil {
			return fmt.Errorf("join the task's cgroup: %w", err)
		}
	}
	return nil
}

// renouncePrivileges leaves a program that this thread runs with no capability
// and no way to get one, even if its user ID is 0.
func renouncePrivileges() error {
	for capability := uintptr(0); ; capability++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) {
			break // past the last one
		} else if err != nil {
			return fmt.Errorf("drop capability %d: %w", capability, err)
		}
	}
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	sets[0].Inheritable, sets[1].Inheritable = 0, 0
	return errors.Join(
		os.NewSyscallError("capset", unix.Capset(&header, &sets[0])),
		os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
}
