package structs

import (
	"slices"
	"time"
)

// EventKind says what happened to a volume. The names are stored and shown.
type EventKind string

// The kinds of event. Those of a handover come first, in its order.
const (
	EventWaiting       EventKind = "waiting"
	EventReleaseWanted EventKind = "release-wanted"
	EventUnmounted     EventKind = "unmounted"
	EventForced        EventKind = "forced"
	EventDetaching     EventKind = "detaching"
	EventDetached      EventKind = "detached"
	EventFreed         EventKind = "freed"
	EventTaken         EventKind = "taken"
	EventAttaching     EventKind = "attaching"
	EventAttached      EventKind = "attached"
	EventMounted       EventKind = "mounted"

	// EventControllerBack ends a wait for a healthy controller.
	EventControllerBack EventKind = "controller-back"

	EventFailed      EventKind = "failed"
	EventCreated     EventKind = "created"
	EventRegistered  EventKind = "registered"
	EventUpdated     EventKind = "updated"
	EventExpanded    EventKind = "expanded"
	EventGrowing     EventKind = "growing"
	EventNotGrowing  EventKind = "not-growing"
	EventModified    EventKind = "modified"
	EventSnapshotted EventKind = "snapshotted"
	EventMarked      EventKind = "marked"
	EventUnmarked    EventKind = "unmarked"
	EventAbandoned   EventKind = "abandoned"
	EventBound       EventKind = "bound"
	EventDrift       EventKind = "drift"
	EventClash       EventKind = "clash"
	EventContended   EventKind = "contended"
	EventBackedUp    EventKind = "backed-up"
	EventConfirmed   EventKind = "confirmed"
	EventSwapped     EventKind = "swapped"
)

// VolumeEvent is one line of a volume's history. It is stored only in an EventLog.
type VolumeEvent struct {
	Kind EventKind
	// At is the first time that it happened, by the leader's clock; Count says how often.
	At    time.Time
	Count int
	Node  NodeID
	Alloc AllocID
	// Step is set on EventFailed.
	Step Step
	// Detail is text for people. On EventForced it is the FenceKind.
	Detail string
	// Took is the time spent in the plugin.
	Took time.Duration
}

const (
	maxEvents = 50
	// foldWindow is how far back an earlier instance of a new failure is looked for.
	foldWindow = 4
	// distinctFailures is how many tries of one step can have an event each.
	distinctFailures = 5
)

// History is what a volume remembers of its past. It is a row of its own, so
// that claims come and go without rewriting the volume.
type History struct {
	Volume VolumeKey
	Events EventLog
	// UnusedSince is zero while the volume has a claim.
	UnusedSince time.Time
	// LastUnanswered is the last detached attachment that had an unanswered attach.
	LastUnanswered *Attachment `codec:"Ghost"`
	// Overtaken is the last call on a lost node that another controller did not wait for.
	Overtaken *OpenCall `codec:",omitempty" since:"2"`
	// Search is nil unless the volume has been looked for since the restore of a backup.
	Search *Search `codec:",omitempty" since:"2"`
}

// Search is how far the search for a volume has come. It may have been attached to any node since the backup was taken.
type Search struct {
	// Epoch is that of the restore, and Index the entry that last added to Nodes.
	Epoch, Index uint64
	// Nodes have been ruled out, or have an attachment that will rule them out.
	Nodes []NodeID
	// Refused are nodes whose detach the provider kept refusing. They are tried again if the volume proves to be attached elsewhere.
	Refused []NodeID
	// Found is true once the volume has been attached in a mode that allows no other node.
	Found bool
}

// Claimed reports whether the volume has a claim, waiting ones too.
func (h *History) Claimed() bool { return h.UnusedSince.IsZero() }

// With returns the history with the event in it, and false if that was folded
// into an earlier one. The Count of a failure says which try of its step it is.
func (h *History) With(event VolumeEvent) (*History, bool) {
	next := *h
	held, end := h.Events.unpack(make([]VolumeEvent, 0, maxEvents+spareEvents+1), make([]string, 0, usualTexts))
	events := lastEvents(held)
	for i := len(events) - 1; i >= 0; i-- {
		if old := &events[i]; old.repeatedBy(&event, len(events)-1-i) {
			old.Count, old.Detail = old.Count+1, event.Detail
			next.Events = packEvents(events)
			return &next, false
		}
	}
	event.Count = 1
	if len(held) >= maxEvents+spareEvents {
		next.Events = packEvents(lastEvents(append(events, event)))
	} else {
		added, _ := end.add(make(EventLog, 0, 128), event)
		next.Events = slices.Concat(h.Events, added)
	}
	return &next, true
}

// repeatedBy folds failures and warnings across the events between, but keeps the order of everything else.
func (e *VolumeEvent) repeatedBy(next *VolumeEvent, between int) bool {
	if e.Kind != next.Kind || e.Step != next.Step || e.Node != next.Node || e.Alloc != next.Alloc {
		return false
	}
	if retry := e.Kind == EventFailed && next.Count > 1; retry {
		// Some providers put a request ID in each error, which must not push out the rest of the history.
		return e.Detail == next.Detail || next.Count > distinctFailures
	}
	repeats := e.Kind == EventFailed || e.Kind == EventDrift || e.Kind == EventClash || e.Kind == EventContended
	return e.Detail == next.Detail && (between == 0 || repeats && between < foldWindow)
}
