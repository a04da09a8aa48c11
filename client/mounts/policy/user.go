package policy

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// User is one task of a held allocation. No mount that it uses is undone while it may be running.
type User struct {
	hold *Hold
	// blocks names the volume blocks that it mounts.
	blocks []string
	// running is true while it may have a process. The manager's lock guards it.
	running bool
}

// User adds a task that mounts the named blocks. If an earlier agent may have launched it, it counts as running until Exited.
func (h *Hold) User(blocks []string, mayRun bool) *User {
	u := &User{hold: h, blocks: blocks, running: mayRun}
	h.manager.monitor.Change(func() { h.users = append(h.users, u) })
	return u
}

// Mounted returns where the allocation's volumes are, once a task that starts now would find them
// there. The task then counts as running. It returns an errs.Stale if that will never be.
func (u *User) Mounted(ctx context.Context, waiting func(string)) (Paths, error) {
	h, m := u.hold, u.hold.manager
	// unanswered is when a mount of the task's was first found silent.
	var unanswered time.Time
	for {
		paths, err := h.await(ctx, waiting, m.obstacleLocked)
		if err != nil || h.Empty() {
			return paths, err
		}
		if h.released() {
			return nil, errs.Errorf(errs.Stale, "allocation %s no longer has its volumes mounted", h.alloc.Short())
		}
		var standing []*entry
		var awaited *entry
		if !m.probe(ctx, h.entriesLocked, func(e *entry, x examination) {
			switch m.judgeLocked(e, x); {
			case u.awaitsAnswerLocked(e, unanswered):
				if awaited = e; m.endingLocked(e) && e.stalled(m.now()) {
					err = errs.Errorf(errs.Stale, "the claim on volume %q has ended, and its mount does not answer", e.key.Volume.ID)
				}
			case x.stands():
				standing = append(standing, e)
			case e.death == nil && m.endingLocked(e):
				e.loseQuietly(x.target.reason)
			}
		}) {
			m.pause(ctx, probeInterval)
		}
		switch {
		case err != nil:
			return nil, err
		case awaited != nil:
			if unanswered.IsZero() {
				unanswered = m.now()
				waiting(fmt.Sprintf("Waiting for the mount of volume %q to answer", awaited.key.Volume.ID))
			}
			m.pause(ctx, secondLook)
		case u.start(standing):
			return paths, nil
		}
	}
}

// awaitsAnswerLocked keeps a task off a silent mount, on which its driver would hang. A slow mount's answer may go
// to another probe, so any will do that has come since the task began to wait.
func (u *User) awaitsAnswerLocked(e *entry, since time.Time) bool {
	return !e.silentSince.IsZero() && slices.Contains(u.blocks, e.order.Claim.Block) && (since.IsZero() || !e.answeredAt.After(since))
}

// start counts the task as running, if each volume is among those that were found standing and has not died since.
func (u *User) start(standing []*entry) bool {
	h := u.hold
	h.manager.monitor.Lock()
	defer h.manager.monitor.Unlock()
	for _, block := range h.blocks {
		if e := h.entryLocked(block.Name); !slices.Contains(standing, e) || !h.manager.watchedLocked(e) {
			return false
		}
	}
	u.running = true
	return true
}

// Exited says that the task has no process.
func (u *User) Exited() {
	if !u.hold.Empty() {
		u.hold.manager.monitor.Change(func() { u.running = false })
	}
}

// AwaitLoss waits for one of the task's mounts to die, and says which and how. The task then has to stop.
// It returns "" if the context ends first.
func (u *User) AwaitLoss(ctx context.Context) (message string) {
	_ = u.hold.manager.await(ctx, func() bool { message = u.lossLocked(); return message != "" }) // then there is no message
	return message
}

// Loss is AwaitLoss for a task that has ended by itself: it probes at once, and returns "" if no mount has died.
func (u *User) Loss(ctx context.Context) string {
	m := u.hold.manager
	m.probe(ctx, u.hold.entriesLocked, m.judgeLocked)
	m.monitor.Lock()
	defer m.monitor.Unlock()
	return u.lossLocked()
}

func (u *User) lossLocked() string {
	for _, e := range u.hold.entriesLocked() {
		if e.death != nil && u.usesLocked(e) {
			return e.death.message
		}
	}
	return ""
}

// usesLocked takes a claim whose block is not known for one of the task's.
func (u *User) usesLocked(e *entry) bool {
	return u.running && len(u.blocks) > 0 && (e.order == nil || slices.Contains(u.blocks, e.order.Claim.Block))
}

func (m *Manager) inUseLocked(e *entry) bool {
	hold := m.holds[e.key.Alloc]
	return hold != nil && slices.ContainsFunc(hold.users, func(u *User) bool { return u.usesLocked(e) })
}
