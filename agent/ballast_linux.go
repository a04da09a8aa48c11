package agent

import "runtime"

// ballastSize keeps a small heap from being collected many times a second under load. See docs/performance.md.
const ballastSize = 32 << 20

// holdBallast makes the heap look larger to the collector. The ballast is never
// touched, so the cost is only the garbage that it lets gather between collections.
func (a *Agent) holdBallast() error {
	ballast := make([]byte, ballastSize)
	a.onStop(func() error { runtime.KeepAlive(ballast); return nil })
	return nil
}
