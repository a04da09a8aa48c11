package supervisor

import (
	"errors"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// alarms are the kernel's timers for a lease. They fire whatever has become of the supervisor.
//
// Two of them undo a SIGSTOP, at the deadline and when the task has to be gone, so
// that the task is still stopped in order. They cannot send SIGKILL instead: the init
// of a PID namespace takes that only from a process outside, which is what the guard is.
type alarms struct {
	stop, kill wakeUp
	stopTime   time.Duration
	guarded    bool
}

func newAlarms(setup Setup) (a alarms, err error) {
	a = alarms{stopTime: setup.leaseStopTime(), guarded: setup.Leased}
	if a.stop, err = newWakeUp(); err == nil {
		a.kill, err = newWakeUp()
	}
	return a, err
}

func (a alarms) set(deadline time.Duration) error {
	err := errors.Join(a.stop.set(deadline), a.kill.set(deadline+a.stopTime))
	if a.guarded {
		overdue := once(deadline + a.stopTime + KillGrace)
		err = errors.Join(err, os.NewSyscallError("timerfd_settime", unix.TimerfdSettime(guardTimerFD, unix.TFD_TIMER_ABSTIME, overdue, nil)))
	}
	return err
}

// wakeUp is a POSIX timer on the boot clock that sends this process SIGCONT.
type wakeUp int32

func newWakeUp() (timer wakeUp, err error) {
	// A struct sigevent, in which a zero after the signal is SIGEV_SIGNAL.
	event := struct {
		_      uintptr
		signal int32
		_      [14]int32
	}{signal: int32(unix.SIGCONT)}
	if _, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_BOOTTIME, uintptr(unsafe.Pointer(&event)), uintptr(unsafe.Pointer(&timer))); errno != 0 {
		return 0, os.NewSyscallError("timer_create", errno)
	}
	return timer, nil
}

func (w wakeUp) set(moment time.Duration) error {
	if _, _, errno := unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(w), unix.TIMER_ABSTIME, uintptr(unsafe.Pointer(once(moment))), 0, 0, 0); errno != 0 {
		return os.NewSyscallError("timer_settime", errno)
	}
	return nil
}

func once(moment time.Duration) *unix.ItimerSpec {
	return &unix.ItimerSpec{Value: unix.NsecToTimespec(moment.Nanoseconds())}
}
