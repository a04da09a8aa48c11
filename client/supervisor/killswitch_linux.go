package supervisor

import "golang.org/x/sys/unix"

// KillSwitch is a pipe that makes the kernel send SIGKILL when either end closes. So
// its target dies even if supervisor and guard are killed together. It has no effect
// on the init of a PID namespace.
type KillSwitch [2]int

// NewKillSwitch takes a process ID or, if negative, that of a process group.
func NewKillSwitch(target int) (killSwitch KillSwitch, err error) {
	if err := unix.Pipe2(killSwitch[:], unix.O_CLOEXEC); err != nil {
		return killSwitch, err
	}
	for _, end := range killSwitch {
		for _, setting := range [][2]int{{unix.F_SETOWN, target}, {unix.F_SETSIG, int(unix.SIGKILL)}, {unix.F_SETFL, unix.O_ASYNC}} {
			if _, err := unix.FcntlInt(uintptr(end), setting[0], setting[1]); err != nil {
				killSwitch.close()
				return killSwitch, err
			}
		}
	}
	return killSwitch, nil
}

// close kills the target.
func (k KillSwitch) close() { _, _ = unix.Close(k[0]), unix.Close(k[1]) }

// Disarm spares the target.
func (k KillSwitch) Disarm() {
	for _, end := range k {
		_, _ = unix.FcntlInt(uintptr(end), unix.F_SETFL, 0) // fails only for a closed file
	}
}
