package wire

import "time"

// heartbeatSteps is how many moments there are in one interval at which nodes send heartbeats.
const heartbeatSteps = 50

// NextHeartbeat returns when to send the heartbeat after the one that began then: within the interval, and less than a
// fiftieth short of it. Nodes whose clocks agree pick the same few moments, so that an idle leader wakes once for many.
func NextHeartbeat(began time.Time, interval time.Duration) time.Time {
	due := began.Add(interval)
	// Truncate's own result has no monotonic reading.
	return due.Add(due.Truncate(interval / heartbeatSteps).Sub(due))
}
