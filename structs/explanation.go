package structs

import "time"

// Explanation says what a volume is doing, and why. It is worked out on request.
type Explanation struct {
	Volume *Volume
	// Summary is one sentence.
	Summary string
	// Stuck is true if any step is failing or waiting.
	Stuck bool
	// Steps are the unfinished ones, most urgent first.
	Steps []PendingStep
	// Claims holds both holders and waiters.
	Claims      []*Claim
	Attachments []*Attachment
	History     *History
}

// PendingStep is one unfinished piece of work on a volume.
type PendingStep struct {
	Step Step
	// Alloc, Job and Node are empty where the step has none.
	Alloc    AllocID
	Job      string
	Node     NodeID
	NodeName string
	Since    time.Time
	// InFlight is true while a plugin call is out.
	InFlight bool
	// WaitsFor completes the sentence "It waits for …". It is empty if nothing holds the step up.
	WaitsFor string
	Failure  *Failure
	// Fence is set on a node-unpublish step: when a forced detach comes, or why none will.
	Fence    Fence
	Remedies []Remedy
}

// Stuck reports whether the step is failing or waiting.
func (s PendingStep) Stuck() bool { return s.Failure != nil || s.WaitsFor != "" }

// Remedy is something that an operator can do.
type Remedy struct {
	Advice string
	// Command is ready to paste into a shell. It may be empty.
	Command string
}
