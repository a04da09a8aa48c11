package supervisor

import (
	"math"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A task gets nothing from how the agent was started. What is reset here is only tried: an
// agent without privilege cannot undo a restriction, and that must not keep its tasks from running.

const (
	sigDefault uintptr = 0
	sigIgnore  uintptr = 1
	lastSignal         = 64
)

// resetProcess sheds what belongs to the whole process.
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
	// The runtime leaves some signals ignored, such as those that a shell's & and nohup do.
	for signal := unix.Signal(1); signal <= lastSignal; signal++ {
		if sigaction(signal, nil) == sigIgnore {
			sigaction(signal, &signalAction{sigDefault})
		}
	}
	// At shutdown every process gets SIGTERM, and the task must have time to act on
	// its own. The runtime still undoes this in a child, believing it has a handler.
	sigaction(unix.SIGTERM, &signalAction{sigIgnore})
	resetLimits()
	_ = unix.Prctl(unix.PR_SET_THP_DISABLE, 0, 0, 0, 0)
}

// signalAction is a struct sigaction, which starts with the handler.
type signalAction [8]uintptr

// sigaction does the work of os/signal, which this package cannot import. It returns the old handler.
func sigaction(signal unix.Signal, action *signalAction) uintptr {
	const maskSize = 8
	var old signalAction
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(action)), uintptr(unsafe.Pointer(&old)), maskSize, 0, 0)
	return old[0]
}

// resetLimits sets the kernel's defaults, and as many open files as the packaged service has. It leaves the
// limits that grant something, such as locked memory, since a job has no other way to get that.
func resetLimits() {
	const none = unix.RLIM_INFINITY
	limits := map[int]unix.Rlimit{
		unix.RLIMIT_NOFILE: {Cur: 1 << 20, Max: 1 << 20},
		unix.RLIMIT_STACK:  {Cur: 8 << 20, Max: none},
		unix.RLIMIT_CORE:   {Cur: 0, Max: none},
	}
	for _, resource := range []int{unix.RLIMIT_CPU, unix.RLIMIT_FSIZE, unix.RLIMIT_DATA, unix.RLIMIT_AS, unix.RLIMIT_RSS, unix.RLIMIT_LOCKS, unix.RLIMIT_RTTIME} {
		limits[resource] = unix.Rlimit{Cur: none, Max: none}
	}
	text, _ := os.ReadFile("/proc/sys/kernel/threads-max")
	if threads, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
		half := unix.Rlimit{Cur: threads / 2, Max: threads / 2}
		limits[unix.RLIMIT_NPROC], limits[unix.RLIMIT_SIGPENDING] = half, half
	}
	for resource, limit := range limits {
		var now unix.Rlimit
		if unix.Setrlimit(resource, &limit) != nil && unix.Getrlimit(resource, &now) == nil {
			_ = unix.Setrlimit(resource, &unix.Rlimit{Cur: min(limit.Cur, now.Max), Max: now.Max})
		}
	}
}

// resetThread sheds what belongs to the calling thread, which is about to fork.
func resetThread() {
	const timerSlack = 50_000 // the kernel's default, in nanoseconds
	const ioprioWhoProcess = 1
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil)
	_ = unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_NORMAL}, 0) // with a nice value of zero
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, timerSlack, 0, 0, 0)
	var every unix.CPUSet
	for i := range every {
		every[i] = math.MaxUint
	}
	_ = unix.SchedSetaffinity(0, &every)
	// To each of these, zero is the default.
	_, _, _ = unix.RawSyscall(unix.SYS_IOPRIO_SET, ioprioWhoProcess, 0, 0)
	_, _, _ = unix.RawSyscall(unix.SYS_PERSONALITY, 0, 0, 0)
	_, _, _ = unix.RawSyscall(unix.SYS_SET_MEMPOLICY, 0, 0, 0)
}

// oomScore is the supervisor's oom_score_adj, which it has from the agent. A task that
// shared the agent's shield could not be killed at its memory limit.
type oomScore struct {
	// file is nil if the score is zero.
	file *os.File
	own  []byte
}

func openOOMScore() (score oomScore) {
	const path = "/proc/self/oom_score_adj"
	if score.own, _ = os.ReadFile(path); string(score.own) != "0\n" {
		score.file, _ = os.OpenFile(path, os.O_WRONLY, 0)
	}
	return score
}

// clear lasts for a fork, so that the child has a score of zero from its first instruction.
func (s oomScore) clear() (restore func()) {
	if s.file == nil {
		return func() {}
	}
	_, _ = s.file.WriteString("0")
	return func() { _, _ = s.file.Write(s.own) }
}
