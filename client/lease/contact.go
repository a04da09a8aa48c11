// Package lease records how long the node has been without a leader, and is the hook
// that ends an allocation once that is longer than its stop_on_client_after.
//
// Every lease on the node runs from the same moment: when the last heartbeat that
// a leader acknowledged was sent. The servers count from later, when they heard
// it, so a lease always ends here before they think that it has.
package lease

import (
	"math"
	"time"

	"github.com/pannier-io/pannier/client/drivers"
	"github.com/pannier-io/pannier/client/internal/watch"
)

// Contact is the node's record of acknowledged heartbeats. The zero value has had none.
type Contact struct {
	monitor watch.Monitor
	last    drivers.BootTime
	// longest is the longest silence that has ended since the mark.
	longest time.Duration
}

// Acknowledged records the answer to a heartbeat that was sent at the time given.
func (c *Contact) Acknowledged(sent drivers.BootTime) {
	c.monitor.Change(func() {
		c.longest = c.silenceLocked()
		c.last = max(c.last, sent)
	})
}

// Last returns the moment from which leases run, or zero, and a channel that is closed when it moves.
func (c *Contact) Last() (drivers.BootTime, <-chan struct{}) {
	c.monitor.Lock()
	defer c.monitor.Unlock()
	return c.last, c.monitor.ChangedLocked()
}

// Mark starts a new measurement for Covers. Call it before asking a server for the node's work.
func (c *Contact) Mark() {
	c.monitor.Lock()
	defer c.monitor.Unlock()
	c.longest = 0
}

// Covers reports whether a lease of this length has been live, with time to spare,
// ever since the mark. If not, the servers may have given the node's volumes to
// others since they answered, and a later heartbeat would not show it.
func (c *Contact) Covers(length time.Duration) bool {
	c.monitor.Lock()
	defer c.monitor.Unlock()
	return c.silenceLocked() < length/2
}

func (c *Contact) silenceLocked() time.Duration {
	if c.last == 0 {
		return math.MaxInt64
	}
	return max(c.longest, time.Duration(drivers.Now()-c.last))
}
