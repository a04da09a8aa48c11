package drivers

import "context"

// Pauser is a Task whose processes can be held still. A command waits for the end of a pause, and so does a signal's handler.
// A stop, a kill and the lease's deadline end it.
type Pauser interface {
	// CheckPause returns nil if the run can be paused. The error is ErrNotRunning if it has not started, or has ended.
	CheckPause(ctx context.Context) error
	// Pause returns once all its processes are frozen. The supervisor thaws them at the deadline. A repeat does not freeze again.
	Pause(ctx context.Context, id string, deadline BootTime) error
	// Resume thaws them, and returns nil only if they have been frozen ever since Pause returned.
	Resume(ctx context.Context, id string) error
}
