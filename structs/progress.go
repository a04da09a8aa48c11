package structs

import (
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// Step names one piece of work on a volume. The names are stored and shown.
type Step string

// The steps.
const (
	StepClaim               Step = "claim"
	StepControllerPublish   Step = "controller-publish"
	StepNodePublish         Step = "node-publish"
	StepNodeUnpublish       Step = "node-unpublish"
	StepControllerUnpublish Step = "controller-unpublish"
	StepFree                Step = "free"
	StepCreate              Step = "create"
	StepDelete              Step = "delete"
	StepModify              Step = "modify"
	StepExpand              Step = "expand"
	StepNodeExpand          Step = "node-expand"
	StepSnapshot            Step = "snapshot"
	StepDeleteSnapshot      Step = "delete-snapshot"
	StepBackup              Step = "backup"
	StepConfirm             Step = "confirm"
	StepReplaceDisk         Step = "replace-disk"
)

// Progress is how far a step that calls a plugin has come.
type Progress struct {
	// Since is when the step was first wanted.
	Since time.Time
	// Open is true from a call's intent until its outcome.
	Open bool
	// Uncertain is true if an earlier call may have taken effect unseen.
	Uncertain bool `codec:"Doubt"`
	// Failure is nil unless the last call that ended failed.
	Failure *Failure
}

// Unsettled reports whether some call may have taken effect, or still may.
func (p Progress) Unsettled() bool { return p.Open || p.Uncertain }

// Tries counts the calls that have failed in a row.
func (p Progress) Tries() int {
	if p.Failure == nil {
		return 0
	}
	return p.Failure.Attempts
}

// begin records an intent. If one is open already, its outcome was lost.
func (p Progress) begin() Progress {
	p.Uncertain, p.Open = p.Unsettled(), true
	return p
}

func (p Progress) fail(f *Failure) Progress {
	p.Open, p.Failure = false, f
	p.Uncertain = p.Uncertain || f.Err.Class == errs.Uncertain
	return p
}

// resetBackoff drops the back-off but keeps the error on show.
func (p Progress) resetBackoff() Progress {
	if p.Failure != nil {
		due := *p.Failure
		due.NextTry = time.Time{}
		p.Failure = &due
	}
	return p
}

// Failure is the last error of a step, and when the step is tried again.
type Failure struct {
	Err errs.Error
	// Since is the time of the first failure in this run of them.
	Since    time.Time
	Attempts int
	NextTry  time.Time
	// Intent is the Raft index of the failed call's intent. It is zero on a node's own steps.
	Intent uint64
}

// Answered reports whether the plugin itself ended the call.
func (f *Failure) Answered() bool { return f.Err.Class == errs.Final || f.Err.Class == errs.Infeasible }

// Lasting reports whether the call must not be repeated until the request, the plugin or the mount is a new one.
func (f *Failure) Lasting() bool { return f != nil && f.Err.Reason == errs.ReasonNoRetry }

const (
	firstBackoff = 100 * time.Millisecond
	earlyBackoff = time.Second
	// MaxBackoff is the longest wait between two tries, and the only one for an infeasible request.
	MaxBackoff = 5 * time.Minute
)

// Failed returns the failure that follows last, which may be nil. The wait
// doubles, but stays within a fifth of the time spent failing, so that a short
// outage is followed by a short wait. The caller draws jitter from [0, 1).
func Failed(last *Failure, err error, now time.Time, jitter float64) *Failure {
	f := &Failure{Err: *errs.AsError(err), Since: now, Attempts: 1}
	if last != nil {
		f.Since, f.Attempts = last.Since, last.Attempts+1
	}
	if f.Lasting() {
		return f
	}
	wait := MaxBackoff
	if f.Err.Class != errs.Infeasible {
		wait = min(firstBackoff<<min(f.Attempts-1, 20), max(earlyBackoff, now.Sub(f.Since)/5), MaxBackoff)
		wait -= time.Duration(jitter * float64(wait) / 5)
	}
	f.NextTry = now.Add(wait)
	return f
}

// madeNothing reports, after a failed create, whether nothing can exist. Creates
// are idempotent, so a refusal of the request itself clears up earlier uncertainty too.
func (p Progress) madeNothing() bool {
	f := p.Failure
	return !p.Uncertain || f.Err.Class == errs.Infeasible || f.Err.Reason == errs.ReasonNoRoom || f.Err.Reason == errs.ReasonNameTaken
}

// refused reports, after a failed delete, whether the thing is sure to be whole.
func (p Progress) refused() bool {
	return p.Failure.Answered() && (!p.Uncertain || p.Failure.Err.Reason == errs.ReasonInUse)
}
