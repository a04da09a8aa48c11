package structs

import (
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// Intent is the one controller call of a volume that may be running. It is
// committed before the call is sent, and stays until the plugin has answered.
type Intent struct {
	Volume VolumeKey
	Step   Step
	// Node is the node to attach or detach, and Snapshot the snapshot to take or delete.
	Node     NodeID
	Snapshot SnapshotKey
	// Instance is the node whose controller makes the call.
	Instance NodeID
	// Deadline is when the call's time-out ends. Earlier is that of an
	// unanswered call before it on the same instance, or zero.
	Deadline, Earlier time.Time
	// Ended is true once the call's failure is recorded.
	Ended bool
	Index uint64
}

// Following returns the intent as the successor of last, which may be nil.
func (i Intent) Following(last *Intent) *Intent {
	if last != nil && last.Instance == i.Instance {
		i.Earlier = last.Deadline
	}
	return &i
}

// After returns what is left of the intent after its outcome: nil if no call
// can still be running. f is nil on success.
func (i *Intent) After(f *Failure) *Intent {
	if f == nil || f.Answered() {
		return nil
	}
	left := *i
	left.Ended = true
	if f.Err.Class == errs.Unavailable {
		// This call was never made, so it must not prolong the wait for a silent instance.
		if i.Earlier.IsZero() {
			return nil
		}
		left.Deadline = i.Earlier
	}
	return &left
}
