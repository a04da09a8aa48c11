// Package errs gives each error a class, which tells its caller what to do, and which is stored and crosses RPC.
package errs

import (
	"errors"
	"fmt"
)

// Class tells a caller what to do about an error. It is stored and it
// crosses RPC, so the values never change.
type Class string

const (
	// Internal is the class of an error that nobody classed.
	Internal Class = "internal"
	// Invalid means that the request is wrong whatever the state.
	Invalid Class = "invalid"
	// Denied means that the caller lacks the right.
	Denied Class = "denied"
	// NotFound means that something the request names does not exist.
	NotFound Class = "not-found"
	// Conflict means that the present state forbids the request.
	Conflict Class = "conflict"
	// Stale means that the request was decided on a state that has since moved on.
	Stale Class = "stale"
	// Limit means that too many such requests are open.
	Limit Class = "limit"
	// Unavailable means that nothing was done, as the leader, node or plugin cannot be reached.
	Unavailable Class = "unavailable"
	// Busy means that nothing was done, as an earlier call for the volume is still running.
	Busy Class = "busy"

	// Uncertain means that the call may have taken effect, or still may.
	Uncertain Class = "uncertain"
	// Final means that a plugin call has ended in failure, and may be retried.
	Final Class = "final"
	// Infeasible means that a plugin call will fail until the request changes.
	Infeasible Class = "infeasible"
)

// Reason refines the class of an error that demands a particular recovery.
type Reason string

const (
	// ReasonAttachedElsewhere is an attach refused because another node has the volume.
	ReasonAttachedElsewhere Reason = "attached-elsewhere"
	// ReasonAttachedOtherwise is an attach refused because the node has the volume already, with another access.
	ReasonAttachedOtherwise Reason = "attached-otherwise"
	// ReasonNoRoom is a create refused for lack of room in the topology asked for.
	ReasonNoRoom Reason = "no-room"
	// ReasonInUse is an expand or delete refused because the volume is in use.
	ReasonInUse Reason = "in-use"
	// ReasonNameTaken is a create refused because the name belongs to something else.
	ReasonNameTaken Reason = "name-taken"
	// ReasonNoRetry is an expand or modify that CSI forbids to repeat as things are.
	ReasonNoRetry Reason = "no-retry"
	// ReasonMountHangs is a mount that gives no answer, and that is left as it is.
	ReasonMountHangs Reason = "mount-hangs"
	// ReasonOtherMachine is a registration refused because the node is on another machine, which is not fenced.
	ReasonOtherMachine Reason = "other-machine"
	// ReasonRevoked is a call refused because its node was purged, which ended its certificate.
	ReasonRevoked Reason = "revoked"
	// ReasonOldFormat is a request refused because some server has not been upgraded.
	ReasonOldFormat Reason = "old-format"
)

// Error is an error with a class.
type Error struct {
	Class   Class
	Reason  Reason `codec:",omitempty"`
	Message string
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an *Error of the class.
func Errorf(class Class, format string, args ...any) error {
	return &Error{Class: class, Message: fmt.Sprintf(format, args...)}
}

// AsError flattens err to its whole text and the class of the first *Error that
// it wraps. It returns nil for nil.
func AsError(err error) *Error {
	if err == nil {
		return nil
	}
	flat := &Error{Class: Internal, Message: err.Error()}
	if classed, ok := errors.AsType[*Error](err); ok {
		flat.Class, flat.Reason = classed.Class, classed.Reason
	}
	return flat
}

// ClassOf returns the class of err, or "" for nil.
func ClassOf(err error) Class {
	if err == nil {
		return ""
	}
	return AsError(err).Class
}

// ReasonOf returns the reason of err, or "".
func ReasonOf(err error) Reason {
	if err == nil {
		return ""
	}
	return AsError(err).Reason
}
