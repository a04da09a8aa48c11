// Package lease records how long the node has been without a renewal, and is the hook
// that ends an allocation once that is longer than its stop_on_client_after.
//
// Every lease on the node runs from the same moment: when the last request was sent that a leader,
// or a majority of its witnesses, granted. They count from later, when they heard it, so a lease
// always ends here before the servers think that it has. Only a leader can start one.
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
	// last is a leader's. renewed is no earlier, and lies ahead while the agent has leave to stop.
	last, renewed drivers.BootTime
	// longest is the longest silence that has ended since the mark.
	longest time.Duration
}

// Acknowledged records the answer to a heartbeat that was sent at the time given.
func (c *Contact) Acknowledged(sent drivers.BootTime) {
	c.monitor.Change(func() {
		c.longest = c.silenceLocked()
		c.last, c.renewed = max(c.last, sent), max(c.renewed, sent)
	})
}

// Extend lets the leases that are live run from the moment given.
func (c *Contact) Extend(from drivers.BootTime) {
	c.monitor.Lock()
	defer c.monitor.Unlock()
	if from > c.renewed {
		c.renewed = from
		c.monitor.WakeLocked()
	}
}

// Renewed returns the moment from which leases run, or zero, and a channel that is closed when it moves.
func (c *Contact) Renewed() (drivers.BootTime, <-chan struct{}) {
	c.monitor.Lock()
	defer c.monitor.Unlock()
	return c.renewed, c.monitor.ChangedLocked()
}

// Last is Renewed for a leader's acknowledgements alone. The channel may also be closed for another renewal.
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
