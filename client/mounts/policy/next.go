package policy

import (
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
)

type action int

const (
	idle action = iota
	mount
	inspect
	unmount
	undoDead
	confirm
	forget
)

// nextLocked says what the claim needs, and from when.
func (m *Manager) nextLocked(e *entry) (action, time.Time) {
	held := m.holds[e.key.Alloc] != nil
	switch {
	case e.order == nil && e.record == nil:
		return forget, time.Time{}
	case m.orphans[e.key.Alloc], m.lent[e.key.Alloc] > 0 && (!held || e.death != nil):
		return idle, time.Time{}
	case !held && e.record != nil && m.hasLeftoverLocked(e):
		return idle, time.Time{} // it may share the staging
	case !held && e.record != nil:
		return unmount, e.retryAt(structs.StepNodeUnpublish)
	case !held && e.in(structs.ClaimUnpublishing) && !e.confirmed && !m.recordedElsewhereLocked(e) && !m.unrecordedUseLocked(e):
		return confirm, time.Time{}
	case !held, e.death != nil && m.inUseLocked(e):
		return idle, time.Time{}
	case e.death != nil && !e.death.undone && m.hasLeftoverLocked(e):
		return idle, time.Time{}
	case e.death != nil && !e.death.undone:
		return undoDead, e.death.undoAt
	case e.verified:
		return inspect, e.inspectAt
	case m.endingLocked(e), !e.order.Claim.Ready, m.staleLocked(e) != nil, m.unrecordedUseLocked(e):
		return idle, time.Time{}
	case e.death != nil && e.death.unconfirmed != nil, m.deadSharerLocked(e) != nil:
		return idle, time.Time{}
	}
	return mount, e.retryAt(structs.StepNodePublish)
}

// endingLocked reports whether the claim gives no right to mount, now or later.
func (m *Manager) endingLocked(e *entry) bool {
	return e.order == nil || e.order.Claim.State > structs.ClaimTaken || m.released.has(e.key)
}

// staleLocked returns a mount of the same disk that has outlived its claim, or nil.
// The disk has been elsewhere since, so what is staged of it must go before any new use.
func (m *Manager) staleLocked(e *entry) *entry {
	if e.record != nil {
		return nil
	}
	for _, other := range m.all {
		if other.order == nil && other.record != nil && other.record.isOf(e.order) {
			return other
		}
	}
	return nil
}

// recordedElsewhereLocked reports whether the allocation has the claim's disk mounted
// under another name, as it may after the restore of a backup.
func (m *Manager) recordedElsewhereLocked(e *entry) bool {
	return slices.ContainsFunc(m.entries[e.key.Alloc], func(other *entry) bool {
		return other.record != nil && other.record.isOf(e.order)
	})
}

// work carries out the claim's actions until there is no more to know of it.
func (m *Manager) work(e *entry) {
	for m.ctx.Err() == nil {
		switch m.awaitAction(e) {
		case forget:
			return
		case idle:
			continue
		case mount:
			m.mount(e)
			m.updateCopy(e)
		case inspect:
			m.inspect(e)
			m.freeVolume(e.key.Volume)
			continue
		case unmount:
			m.unmount(e)
			m.updateCopy(e)
		case undoDead:
			m.undoDead(e)
		case confirm:
			m.confirm(e)
			continue
		}
		m.monitor.Change(func() {
			e.changing = false
			m.busy.release(e.key.Volume)
		})
	}
}

// awaitAction returns an action that is due, with the volume marked busy if it
// calls the plugin. If none is, it waits for a change and returns idle.
func (m *Manager) awaitAction(e *entry) action {
	m.monitor.Lock()
	next, at := m.nextLocked(e)
	switch {
	case next == forget:
		m.forgetLocked(e)
	case next == confirm:
	case next == idle, m.busy.mustWait(e.key.Volume):
		next, at = idle, time.Time{}
	case !e.skipBackoff && m.now().Before(at):
		next = idle
	case next != inspect && e.probes > 0:
		next, at, e.awaitsProbe = idle, time.Time{}, true
	default:
		m.busy.take(e.key.Volume)
		e.skipBackoff, e.changing = false, next != inspect
	}
	changed := m.monitor.ChangedLocked()
	m.monitor.Unlock()
	if next == idle {
		m.config.Runtime.Wait(m.ctx, changed, at)
	}
	return next
}
