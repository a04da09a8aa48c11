package supervisor

import (
	"os"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() {
	switch {
	case StartedAs(RoleProcess):
		Main(prepareProcess)
	case StartedAs(RoleGuard):
		Guard(nil)
	}
}

// StartedAs reports whether this process is a supervisor with the role.
func StartedAs(role Role) bool {
	return len(os.Args) == 3 && os.Args[0] == Program && os.Args[1] == string(role)
}

// resetProcess sheds what the process inherited from the agent's surroundings.
func resetProcess() {
	_ = os.WriteFile("/proc/self/comm", []byte(Program), 0) // only for ps and top
	unix.Umask(0o022)
	// The task gets neither the supervisor's files nor any that the agent inherited.
	open, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd >= parentFD {
			unix.CloseOnExec(fd)
		}
	}
	// At shutdown every process gets SIGTERM, and the task must have time to act on
	// its own. The runtime still undoes this in a child, believing it has a handler.
	setDisposition(unix.SIGTERM, sigIgnore)
	// A shell's & and nohup ignore these, and the task would too.
	setDisposition(unix.SIGINT, sigDefault)
	setDisposition(unix.SIGHUP, sigDefault)
}

const (
	sigDefault uintptr = 0
	sigIgnore  uintptr = 1
)

// setDisposition does the work of os/signal, which this package cannot import.
func setDisposition(signal unix.Signal, handler uintptr) {
	const maskSize = 8
	action := [8]uintptr{handler}
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(&action)), 0, maskSize, 0, 0)
}

// exit skips what os.Exit does first under the race detector: sleep for a second.
func exit(err error) {
	if err != nil {
		_, _ = os.Stderr.WriteString(err.Error() + "\n")
		unix.Exit(1)
	}
	unix.Exit(0)
}
