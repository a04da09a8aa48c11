package supervisor

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// forker starts processes with the task's control groups and limits on privilege.
// It holds the groups open, as a sandbox has no path to them.
type forker struct {
	// tasks are the files by which a thread joins the groups of version 1.
	tasks []*os.File
	// thawed is the one by which it leaves the task's freezer, or nil.
	thawed       *os.File
	unified      *os.File
	unprivileged bool
	oomScore     oomScore
}

func newForker(cgroup Cgroup, sandboxed bool) (f *forker, err error) {
	f = &forker{unprivileged: sandboxed, oomScore: openOOMScore()}
	for _, dir := range cgroup.V1 {
		file, err := os.OpenFile(dir+"/tasks", os.O_WRONLY, 0)
		if err != nil {
			return nil, fmt.Errorf("open the task's cgroup: %w", err)
		}
		f.tasks = append(f.tasks, file)
	}
	if cgroup.Freezer != "" {
		if f.thawed, err = os.OpenFile(cgroup.Freezer+"/../tasks", os.O_WRONLY, 0); err != nil {
			return nil, fmt.Errorf("open the supervisor's cgroup: %w", err)
		}
	}
	if cgroup.V2 != "" {
		if f.unified, err = os.Open(cgroup.V2); err == nil && sandboxed {
			f.unified, err = confine(f.unified)
		}
	}
	return f, err
}

// fork uses a thread that then ends. Groups of version 1 and limits on privilege belong
// to a thread, so the process has them from its first instruction while the supervisor
// stays free of them. Forks must not overlap.
func (f *forker) fork(program string, args []string, attr *syscall.ProcAttr) (pid int, err error) {
	if f.unified != nil {
		attr.Sys.UseCgroupFD, attr.Sys.CgroupFD = true, int(f.unified.Fd())
	}
	defer f.oomScore.clear()()
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // never unlocked, so the thread is not used again
		resetThread()
		if err = f.confineThread(); err == nil {
			pid, err = syscall.ForkExec(program, args, attr)
		}
		if f.thawed != nil {
			_, _ = f.thawed.WriteString("0") // or a pause could catch the thread before it has ended
		}
	}()
	<-done
	return pid, err
}

// confineThread moves only the calling thread, which also spares it a kernel-wide
// lock that takes milliseconds.
func (f *forker) confineThread() error {
	for _, file := range f.tasks {
		if _, err := file.WriteString("0"); err != nil {
			return fmt.Errorf("join the task's cgroup: %w", err)
		}
	}
	if f.unprivileged {
		// A keyring of its own, without the keys of whoever started the agent. A kernel may have none.
		_, _ = unix.KeyctlInt(unix.KEYCTL_JOIN_SESSION_KEYRING, 0, 0, 0, 0)
		return dropPrivileges()
	}
	return nil
}

// dropPrivileges leaves a program that this thread runs with no capability
// and no way to get one, even if its user ID is 0.
func dropPrivileges() error {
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
