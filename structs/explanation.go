package structs

import (
	"fmt"
	"time"
)

// Explanation says what a volume is doing, and why. It is worked out on request.
type Explanation struct {
	Volume *Volume
	// Summary is one sentence.
	Summary string
	// Stuck is true if any step is.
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
	// Deferred is true if what it waits for is up to the volume's users, so that no request should wait with it.
	Deferred bool
	// Ordinary is true of a wait that ends by itself, and has not outlasted its time, such as that for a task to stop.
	Ordinary bool
	Failure  *Failure
	// Fence is set on a node-unpublish step: when a forced detach comes, or why none will.
	Fence    Fence
	Remedies []Remedy
}

// Stuck reports whether the step is failing, or waits for what an operator may have to see to.
func (s PendingStep) Stuck() bool { return s.Failure != nil || s.WaitsFor != "" && !s.Ordinary }

// Describe says in one clause where the step stands.
func (s PendingStep) Describe() string {
	text := "step " + string(s.Step)
	if s.Node != "" {
		text += fmt.Sprintf(" on node %s (%s)", s.Node.Short(), s.NodeName)
	}
	switch {
	case s.Failing():
		text += " is failing: " + s.Failure.Err.Message
	case s.WaitsFor != "":
		text += " waits for " + s.WaitsFor
	default:
		text += " is under way"
	}
	if fence := s.Fence.String(); fence != "" && s.Fence.Veto != VetoHeartbeating {
		text += "; " + fence
	}
	return text
}

// Failing reports whether the step's last error is what holds it up now.
func (s PendingStep) Failing() bool {
	return s.Failure != nil && (s.WaitsFor == "" || s.Fence.Veto == VetoHeartbeating)
}

// Remedy is something that an operator can do.
type Remedy struct {
	Advice string
	// Command runs as it stands. It is empty if the operator has to fill something in, and the advice then spells it.
	Command string
}

// RemedyToFillIn is a remedy whose command needs something that only the operator has, and so cannot be pasted.
func RemedyToFillIn(advice, command string) Remedy {
	return Remedy{Advice: advice + ": `" + command + "`."}
}
