package drivers

import (
	"time"

	"github.com/pannier-io/pannier/client/supervisor"
)

// BootTime is a moment on the boot clock, which nobody can set and which runs on
// while the machine is suspended. It means nothing after a reboot.
type BootTime time.Duration

// Now reads the boot clock.
func Now() BootTime { return BootTime(supervisor.BootClock()) }

// Add returns the moment d after t.
func (t BootTime) Add(d time.Duration) BootTime { return t + BootTime(d) }
