//go:build !linux

package supervisor

import "time"

var processStart = time.Now()

// BootClock stands in for Linux's boot clock on systems that run no tasks.
func BootClock() time.Duration { return time.Since(processStart) }
