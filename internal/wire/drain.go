package wire

import (
	"time"

	"github.com/pannier-io/pannier/internal/rpc"
)

// A node calls these before its agent stops, as it does Heartbeat.
const (
	// Drain starts the drain of the caller's own node.
	Drain rpc.Method[DrainRequest, Empty] = "Node.Drain"
	// AwaitDrain waits a few seconds for its end, and reads only the Identity.
	AwaitDrain rpc.Method[DrainRequest, DrainReply] = "Node.AwaitDrain"
)

// DrainRequest describes a node's drain of itself.
type DrainRequest struct {
	Identity Identity
	// Shutdown says that the machine is going down. The rest is then left out.
	Shutdown bool
	// Deadline is as in structs.Drain.
	Deadline         time.Duration
	IgnoreSystemJobs bool
}

// DrainReply says whether the drain has ended, or was cancelled.
type DrainReply struct{ Done bool }
