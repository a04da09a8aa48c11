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

	EventFailed      EventKind = "failed"
	EventCreated     EventKind = "created"
	EventRegistered  EventKind = "registered"
	EventUpdated     EventKind = "updated"
	EventExpanded    EventKind = "expanded"
	EventModified    EventKind = "modified"
	EventSnapshotted EventKind = "snapshotted"
	EventMarked      EventKind = "marked"
	EventUnmarked    EventKind = "unmarked"
	EventAbandoned   EventKind = "abandoned"
	EventBound       EventKind = "bound"
	EventDrift       EventKind = "drift"
	EventClash       EventKind = "clash"
	EventContended   EventKind = "contended"
)

// VolumeEvent is one line of a volume's history.
type VolumeEvent struct {
	Kind EventKind
	// At is the first time that it happened, by the leader's clock; Count says how often.
	At    time.Time
	Count int
	Node  NodeID
	Alloc AllocID
	// Detail is text for people. On EventForced it is the Ground.
	Detail string
	// Took is the time spent in the plugin.
	Took time.Duration
}

const (
	maxEvents = 50
	// foldWindow is how far back a repeat is looked for: failures of a few steps may take turns.
	foldWindow = 4
)

// History is what a volume remembers of its past. It is a row of its own, so
// that claims come and go without rewriting the volume.
type History struct {
	Volume VolumeKey
	// Events are the last 50, oldest first.
	Events []VolumeEvent
	// UnusedSince is zero while the volume has a claim.
	UnusedSince time.Time
	// Ghost is the last detached attachment that had an unanswered attach.
	Ghost *Attachment
}

// With returns the history with the event in it, and false if that was folded into a recent twin.
func (h *History) With(event VolumeEvent) (*History, bool) {
	next := *h
	for i := len(h.Events) - 1; i >= max(0, len(h.Events)-foldWindow); i-- {
		if h.Events[i].repeatedBy(event, i == len(h.Events)-1) {
			next.Events = slices.Clone(h.Events)
			next.Events[i].Count++
			return &next, false
		}
	}
	event.Count = 1
	next.Events = slices.Concat(h.Events[max(0, len(h.Events)-maxEvents+1):], []VolumeEvent{event})
	return &next, true
}

// repeatedBy folds complaints across other events, but keeps the order of everything else.
func (e VolumeEvent) repeatedBy(next VolumeEvent, adjacent bool) bool {
	complaint := e.Kind == EventFailed || e.Kind == EventDrift || e.Kind == EventClash || e.Kind == EventContended
	return (adjacent || complaint) && e.Kind == next.Kind && e.Node == next.Node && e.Alloc == next.Alloc && e.Detail == next.Detail
}
