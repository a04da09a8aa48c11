package policy

import (
	"time"

	"github.com/pannier-io/pannier/structs"
)

// failureQuiet is the time for which a reported failure stands in for those that follow it.
const failureQuiet = 2 * time.Second

// failLocked starts or lengthens the step's back-off and, unless quiet, makes the failure known.
func (m *Manager) failLocked(e *entry, step structs.Step, err error, quiet bool) {
	if m.ctx.Err() != nil {
		return
	}
	last, now := e.failureOf(step), m.now()
	e.failure, e.failed = structs.Failed(last, err, now, m.config.Runtime.Jitter()), step
	if quiet || last != nil && e.failure.NextTry.Sub(e.reportedAt) < failureQuiet {
		return
	}
	e.reportedAt = now
	m.config.Logger.Warn("step failed", "volume", e.key.Volume, "alloc", e.key.Alloc.Short(), "step", step, "attempts", e.failure.Attempts, "error", err)
	if e.order != nil {
		m.config.Report(structs.ClaimReport{Claim: e.key, Step: step, Failure: e.failure})
	}
}

// repeatReportLocked tells the servers again what their copy of the claim lacks:
// an earlier report came too soon for them, or a restored backup has undone it.
func (m *Manager) repeatReportLocked(e *entry) {
	taken := e.in(structs.ClaimTaken)
	switch {
	case taken && e.verified && e.failure == nil && (!e.order.Claim.Mounted || e.order.Claim.Failure != nil):
		m.config.Report(structs.ClaimReport{Claim: e.key, Step: structs.StepNodePublish})
	case taken && e.death != nil && e.death.unconfirmed != nil,
		taken && (e.verified || e.death != nil) && e.failureOf(structs.StepNodePublish) != nil && e.order.Claim.Failure == nil,
		e.in(structs.ClaimUnpublishing) && e.failureOf(structs.StepNodeUnpublish) != nil && e.order.Claim.Failure == nil:
		m.config.Report(structs.ClaimReport{Claim: e.key, Step: e.failed, Failure: e.failure})
	}
}
