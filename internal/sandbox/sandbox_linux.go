package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
)

// stageVariable tells each of the three processes which one it is: the outer one
// (unset), the namespace's init, or the program proper.
const (
	stageVariable = "PANNIER_SANDBOX"
	stageInit     = "init"
	stageInside   = "inside"
)

// Enter runs the program again inside the sandbox and exits with its status. It
// returns nil in the program that runs inside, and an error, with nothing
// changed, if the kernel refuses. Call it before anything else.
func Enter() error {
	switch os.Getenv(stageVariable) {
	case stageInside:
		return nil
	case stageInit:
		os.Exit(runInit())
	}
	status, err := runOuter()
	if err != nil {
		return fmt.Errorf("cannot make namespaces: %w (run as root, or allow user namespaces: "+
			"sysctl kernel.apparmor_restrict_unprivileged_userns=0 on Ubuntu, "+
			"kernel.unprivileged_userns_clone=1 on Debian, user.max_user_namespaces=15000 elsewhere)", err)
	}
	os.Exit(status)
	return nil
}

// Namespaces returns the attributes of a process that is the init of new mount
// and PID namespaces. That process must call Prepare.
func Namespaces() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNS | syscall.CLONE_NEWPID}
	if os.Geteuid() != 0 {
		attr.Cloneflags |= syscall.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attr
}

// Prepare gives new namespaces their /proc, and lets mounts flow into them and
// on to their children, but never out.
func Prepare() error {
	if err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("detach mounts: %w", err)
	}
	if err := syscall.Mount("proc", "/proc", "proc", syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	if err := syscall.Mount("", "/", "", syscall.MS_REC|syscall.MS_SHARED, ""); err != nil {
		return fmt.Errorf("share mounts: %w", err)
	}
	return nil
}

func runOuter() (int, error) {
	// The parent-death signal follows the thread that forked, not the process.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	complaints, complain, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer complaints.Close()
	cmd, err := again(stageInit)
	if err == nil {
		cmd.ExtraFiles = []*os.File{complain}
		cmd.SysProcAttr = Namespaces()
		cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
		err = cmd.Start()
	}
	if err := errors.Join(err, complain.Close()); err != nil {
		return 0, err
	}
	if complaint, _ := io.ReadAll(complaints); len(complaint) > 0 {
		_ = cmd.Wait() // the complaint says more than the status
		return 0, errors.New(string(complaint))
	}
	forwardSignals(cmd.Process)
	_ = cmd.Wait() // the status is all that matters
	return exitCode(cmd.ProcessState.Sys().(syscall.WaitStatus)), nil
}

// runInit reaps orphans until the program exits. When it returns, the kernel
// kills all that is left in the namespace, and the mounts go with it.
func runInit() int {
	const complaintFD = 3
	syscall.CloseOnExec(complaintFD)
	complain := os.NewFile(complaintFD, "complaints")
	cmd, err := again(stageInside)
	if err == nil {
		err = Prepare()
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		fmt.Fprint(complain, err)
		return 1
	}
	_ = complain.Close() // nothing was written
	forwardSignals(cmd.Process)
	for {
		var status syscall.WaitStatus
		if pid, _ := syscall.Wait4(-1, &status, 0, nil); pid == cmd.Process.Pid {
			return exitCode(status)
		}
	}
}

func again(stage string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), stageVariable+"="+stage)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd, nil
}

// forwardSignals lasts as long as the calling process.
func forwardSignals(to *os.Process) {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	go func() {
		for received := range signals {
			_ = to.Signal(received) // it may have exited already
		}
	}()
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// detach first cuts the mount off from its peers: unmounting a recursive bind of
// a shared tree would otherwise unmount the original's children too.
func detach(path string) error {
	if err := syscall.Mount("", path, "", syscall.MS_REC|syscall.MS_SLAVE, ""); err != nil {
		return err
	}
	return syscall.Unmount(path, syscall.MNT_DETACH)
}
