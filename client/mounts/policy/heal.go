package policy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// A dead mount heals in four steps: its tasks stop; it is unpublished, and unstaged by the last
// claim that shares the staging; the servers confirm the claim; and it is mounted as any other.
// None of this is stored. A new agent finds the mount dead or missing, and goes on from there.

// steadyAfter is how long a healed mount has to last for its back-off to be forgotten.
const steadyAfter = 2 * time.Minute

// death lasts from the loss of a mount until the next attempt to make it.
type death struct {
	// message is for the tasks' events.
	message string
	// undone is true once nothing is published for the claim. undoAt is the time of the next attempt at that.
	undone bool
	undoAt time.Time
	// unconfirmed is the report of the death, and then of the unmount, until the servers have sent the claim back with it.
	// A fence kills a mount too, and to mount again on an earlier word could get round it.
	unconfirmed *structs.Failure
}

// confirmBy takes the servers' copy of the claim.
func (d *death) confirmBy(claim *structs.Claim) {
	if f, sent := claim.Failure, d.unconfirmed; f != nil && sent != nil && f.Since.Equal(sent.Since) && f.Attempts >= sent.Attempts {
		d.unconfirmed = nil
	}
}

// judgeLocked draws the consequences of an examination.
func (m *Manager) judgeLocked(e *entry, x examination) {
	switch isBlock := e.record.Mount.Access.Capability.AttachmentMode == structs.BlockDevice; {
	case x.stands():
		m.acceptStandingLocked(e)
	case x.target.health == dead:
		m.declareDeadLocked(e, x.target, x.table)
	case x.staging.health == dead:
		m.declareDeadLocked(e, x.staging, x.table)
	case !e.record.Done:
	case x.staging.health != missing && !isBlock && !replaced(e.record, x.staging.mount, m.config.Kernel):
		// Tasks have their own binds of a file system that still works, so it is published again under them.
		e.verified = false
	case e.verified:
		m.declareDeadLocked(e, x.target, x.table)
	case m.inUseLocked(e):
		// So it is after a reboot, when the tasks turn out to be gone too.
		e.loseQuietly(x.target.reason)
	}
}

// acceptStandingLocked lets a probe stand in for the call by which a new agent repeats a mount, while that lacks its secrets.
func (m *Manager) acceptStandingLocked(e *entry) {
	if e.verified || !m.watchedLocked(e) || !e.order.SecretsWithheld || m.endingLocked(e) {
		return
	}
	e.verified = true
	m.repeatReportLocked(e)
	m.monitor.WakeLocked()
}

func deathMessage(e *entry, reason string) string {
	return fmt.Sprintf("the mount of volume %q has died: %s", e.key.Volume.ID, reason)
}

// loseQuietly is for a mount of which nothing is left to undo.
func (e *entry) loseQuietly(reason string) {
	e.verified, e.death = false, &death{message: deathMessage(e, reason), undone: true}
}

// declareDeadLocked starts the healing of the entry's mount, and of the others on the node that would keep its file system in place.
func (m *Manager) declareDeadLocked(e *entry, found finding, table MountTable) {
	m.dieLocked(e, found.reason)
	for _, other := range m.all {
		if other.death != nil || !other.shares(e.record) {
			continue
		}
		if theirs := table.at(m.targetOf(other.record)); theirs == nil || sameFileSystem(theirs, found.mount) {
			m.dieLocked(other, found.reason)
		}
	}
}

func (m *Manager) dieLocked(e *entry, reason string) {
	message, now := deathMessage(e, reason), m.now()
	e.death = &death{message: message}
	if m.holds[e.key.Alloc] == nil {
		return // it is on its way down anyway
	}
	last := e.failureOf(structs.StepNodePublish)
	if e.verified {
		if last = e.healedFrom; now.Sub(e.mountedAt) > steadyAfter {
			last = nil
		}
	}
	err := errs.Errorf(errs.Final, "%s; it is mounted again once its tasks have stopped, and they are restarted", message)
	e.failure, e.failed = structs.Failed(last, err, now, m.config.Runtime.Jitter()), structs.StepNodePublish
	e.verified, e.silentSince, e.troubledSince = false, time.Time{}, time.Time{}
	if e.endInspection != nil {
		e.endInspection()
	}
	m.config.Logger.Error("mount has died", "volume", e.key.Volume, "alloc", e.key.Alloc.Short(), "reason", reason)
	m.askToConfirmLocked(e)
}

// askToConfirmLocked reports the entry's failure, and bars a new mount until the servers have sent that back.
func (m *Manager) askToConfirmLocked(e *entry) {
	e.reportedAt, e.death.unconfirmed = m.now(), e.failure
	if e.order != nil {
		m.config.Report(structs.ClaimReport{Claim: e.key, Step: e.failed, Failure: e.failure})
	}
}

// deadSharerLocked returns another entry whose dead mount keeps the claim's staging in place, or nil.
func (m *Manager) deadSharerLocked(e *entry) *entry {
	var r *Record
	for _, other := range m.all {
		if other.death == nil || other.death.undone {
			continue
		}
		if r == nil {
			r = e.recordToBe()
		}
		if other.shares(r) {
			return other
		}
	}
	return nil
}

// undoDead takes a dead mount down, and keeps its record for the next one.
func (m *Manager) undoDead(e *entry) {
	r, unstaged, err := m.takeDown(e)
	if err != nil {
		m.monitor.Change(func() {
			m.failLocked(e, structs.StepNodePublish, fmt.Errorf("%s, and it cannot be unmounted yet: %w", e.death.message, err), false)
			e.death.undoAt = e.retryAt(structs.StepNodePublish)
		})
		return
	}
	bare := *r
	if bare.Done = false; unstaged {
		bare.Signature = nil // the kernel may give its device numbers to another
	}
	m.config.File.PutRecord(RowKey(e.key), &bare)
	m.monitor.Change(func() {
		e.record, e.death.undone = &bare, true
		// The unmount may have taken any time, for the claims that have waited for it too.
		for _, other := range m.all {
			if (other == e || other.shares(r)) && other.death != nil && other.death.undone && m.holds[other.key.Alloc] != nil {
				m.askAgainLocked(other)
			}
		}
	})
}

// askAgainLocked makes a report that no earlier word of the servers can match. It adds nothing to the back-off.
func (m *Manager) askAgainLocked(e *entry) {
	last := e.failureOf(structs.StepNodePublish)
	if last == nil {
		last = &structs.Failure{Since: m.now()}
	}
	err := errs.Errorf(errs.Final, "%s; it is mounted again once a server has confirmed the claim, and its tasks are restarted", e.death.message)
	e.failure = &structs.Failure{Err: *errs.AsError(err), Since: last.Since, Attempts: last.Attempts + 1, NextTry: last.NextTry}
	e.failed = structs.StepNodePublish
	m.askToConfirmLocked(e)
}

// undo has the plugin unmount a path. Many plugins look at it first, and give up if it is dead.
// So a dead mount that the plugin has left is unmounted for it, and it is asked again.
func (m *Manager) undo(ctx context.Context, r *Record, path string, call func() error) error {
	err := m.undone(call(), r, path)
	if err == nil || ctx.Err() != nil || !m.answersDead(ctx, r, path) {
		return err
	}
	if refusal := m.config.Kernel.Detach(path); refusal != nil {
		return errors.Join(err, refusal)
	}
	return m.undone(call(), r, path)
}

// answersDead reports whether a mount at or below the path answers with an error that will not pass.
func (m *Manager) answersDead(ctx context.Context, r *Record, path string) bool {
	table, err := m.config.Kernel.Table()
	if err != nil {
		return false
	}
	isDead := func(path string, mount *mountinfo.Info) bool {
		answer := m.config.Kernel.Probe(ctx, table, path)[0]
		return answer != nil && diagnose(r, mount, answer).health == dead
	}
	return isDead(path, table.at(path)) ||
		slices.ContainsFunc(table.Below(path), func(mount *mountinfo.Info) bool { return isDead(mount.Mountpoint, mount) })
}
