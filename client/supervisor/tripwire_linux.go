package supervisor

import "golang.org/x/sys/unix"

// Tripwire is a pipe that makes the kernel send SIGKILL when either end closes. So
// its target dies even if supervisor and guard are killed together. It has no effect
// on the init of a PID namespace.
type Tripwire [2]int

// NewTripwire takes a process ID or, if negative, that of a process group.
func NewTripwire(target int) (wire Tripwire, err error) {
	if err := unix.Pipe2(wire[:], unix.O_CLOEXEC); err != nil {
		return wire, err
	}
	for _, end := range wire {
		for _, setting := range [][2]int{{unix.F_SETOWN, target}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
			if _, err := unix.FcntlInt(uintptr(end), setting[0], setting[1]); err != nil {
				return wire, err
			}
		}
	}
	return wire, nil
}

func (t Tripwire) trip() { _ = unix.Close(t[0]) }

// Disarm spares the target.
func (t Tripwire) Disarm() {
	for _, end := range t {
		_, _ = unix.FcntlInt(uintptr(end), unix.F_SETFL, 0) // fails only for a closed file
	}
}
