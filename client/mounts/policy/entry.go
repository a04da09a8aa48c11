package policy

import (
	"context"
	"maps"
	"time"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
)

// entry is all that the node knows of one claim. The manager's lock guards it.
// It has one worker, which alone writes record once the first full sync is applied.
type entry struct {
	key structs.ClaimKey
	// order is nil if the servers do not list the claim, or have not been heard yet.
	order *wire.ClaimOrder
	// record is nil if nothing can be mounted for the claim. It is replaced, never changed.
	record *Record
	// recorded is true if there has been a record.
	recorded bool
	// copied is true once the record has its copy. Only the worker uses it.
	copied bool

	// verified is true once this run of the agent has seen the mount made, or found it standing while no call could be made.
	verified bool
	// changing is true while the worker makes or undoes the mount.
	changing bool
	// confirmed is true if the present order has had its report of the unmount.
	confirmed bool

	// probes counts those in flight, and awaitsProbe is true if the worker waits for their end.
	probes      int
	awaitsProbe bool
	// silentSince is zero if the last probe was answered, and answeredAt is when one last was.
	silentSince, answeredAt time.Time
	// troubledSince is zero unless the mount is silent or failing.
	troubledSince time.Time
	// death is nil unless the mount has been lost.
	death *death
	// healedFrom is the run of failures, if any, that ended with the mount made at mountedAt.
	healedFrom *structs.Failure
	mountedAt  time.Time

	// failure belongs to the step failed. reportedAt is when the servers last heard of one.
	failure    *structs.Failure
	failed     structs.Step
	reportedAt time.Time
	// skipBackoff drops the wait before the next action.
	skipBackoff bool
	inspectAt   time.Time
	// endInspection is set while the mount is being inspected.
	endInspection context.CancelFunc
	took          time.Duration
}

// receive takes the servers' latest word, which is nil if they have none.
func (e *entry) receive(order *wire.ClaimOrder) {
	if e.order != nil && order != nil && !sameRequest(e.order, order) {
		e.skipBackoff = true
	}
	if e.death != nil && order != nil {
		e.death.confirmBy(order.Claim)
	}
	e.order, e.confirmed = order, false
}

func (e *entry) noteAnswer(answered bool, now time.Time) {
	if answered {
		e.silentSince, e.answeredAt = time.Time{}, now
	} else if e.silentSince.IsZero() {
		e.silentSince = now
	}
}

// stalled reports whether the mount has long given no answer.
func (e *entry) stalled(now time.Time) bool {
	return !e.silentSince.IsZero() && now.Sub(e.silentSince) >= troubleLasts
}

// recordToBe is for an entry that has a record or an order.
func (e *entry) recordToBe() *Record {
	if e.record != nil {
		return e.record
	}
	return NewRecord(e.order.Claim)
}

// shares reports whether the entry is another claim's, and has a record with the same staging.
func (e *entry) shares(r *Record) bool {
	return e.record != nil && e.key != r.Mount.Claim && e.record.Mount.Plugin == r.Mount.Plugin && e.record.Staging == r.Staging
}

func sameRequest(a, b *wire.ClaimOrder) bool {
	return a.Claim.Ready == b.Claim.Ready && a.MountOptions.Equal(b.MountOptions) &&
		maps.Equal(a.Context, b.Context) && maps.Equal(a.PublishContext, b.PublishContext) && maps.Equal(a.Secrets, b.Secrets)
}

func (e *entry) in(state structs.ClaimState) bool {
	return e.order != nil && e.order.Claim.State == state
}

func (e *entry) plugin() structs.PluginID {
	switch {
	case e.record != nil:
		return e.record.Mount.Plugin
	case e.order != nil:
		return e.order.Claim.Plugin
	}
	return ""
}

// failureOf returns the last failure if it is the step's. One direction's back-off never delays the other.
func (e *entry) failureOf(step structs.Step) *structs.Failure {
	if e.failed != step {
		return nil
	}
	return e.failure
}

func (e *entry) retryAt(step structs.Step) time.Time {
	if failure := e.failureOf(step); failure != nil {
		return failure.NextTry
	}
	return time.Time{}
}
