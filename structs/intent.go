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

// OpenCall is an unanswered call on a lost node, which later calls have not waited for.
type OpenCall struct {
	Step Step
	// ExternalNodeID is the machine of an attach or a detach. Empty is all of them.
	ExternalNodeID string
	Instance       NodeID
	Deadline       time.Time
}

// Tolerates reports whether no harm is done if the open call lands after the step, which is for the machine.
// unused is true if that is the lost node itself, and nothing there was ever told to mount the volume.
func (o *OpenCall) Tolerates(step Step, machine string, unused bool) bool {
	elsewhere := o.ExternalNodeID != "" && machine != "" && o.ExternalNodeID != machine
	switch {
	case step != StepControllerPublish && step != StepControllerUnpublish, o.Step == StepCreate, o.Step == StepDelete:
		return false
	case o.Step == StepControllerUnpublish:
		// A late detach would take the disk from under its next user.
		return step == o.Step || elsewhere
	case o.Step == StepControllerPublish:
		// A late attach would undo a fence. Where there is no writer, it is only detached again.
		return step == o.Step || elsewhere || unused
	}
	return true
}
