package drivers

import (
	"os"
	"strings"
	"sync"
	"time"

	"github.com/pannier-io/pannier/client/supervisor"
)

// BootTime is a moment on the boot clock, which nobody can set and which runs on
// while the machine is suspended. It means nothing after a reboot.
type BootTime time.Duration

// Now reads the boot clock.
func Now() BootTime { return BootTime(supervisor.BootClock()) }

// BootID names this run of the kernel, to which its mounts and device numbers belong.
func BootID() string { return bootID() }

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, all boots are one
	return strings.TrimSpace(string(id))
})

// Add returns the moment d after t.
func (t BootTime) Add(d time.Duration) BootTime { return t + BootTime(d) }
