package supervisor

import (
	"time"

	"golang.org/x/sys/unix"
)

// BootClock returns the time since boot, time spent suspended included.
func BootClock() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // fails only for an unknown clock
	return time.Duration(now.Nano())
}
