package policy

import (
	"context"
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Holder is an allocation, as its mounts see it. Its methods must not block.
type Holder interface {
	// Revoked says that one of its claims is ending, so its tasks must stop.
	Revoked()
	// MountHangs says that a mount has long given no answer, or only errors.
	MountHangs(message string)
}

// Hold is an allocation's word that its tasks may be running. Its volumes are
// mounted as their claims become ready, and none is unmounted before Release.
type Hold struct {
	manager *Manager
	alloc   structs.AllocID
	blocks  []*workload.VolumeRequest
	holder  Holder
	// The manager's lock guards users.
	users []*User
}

// Paths maps the names of volume blocks to their places on the host.
type Paths map[string]string

// Hold returns the hold for the CSI volumes among the blocks.
func (m *Manager) Hold(alloc structs.AllocID, blocks []*workload.VolumeRequest, holder Holder) *Hold {
	h := &Hold{manager: m, alloc: alloc, holder: holder}
	for _, block := range blocks {
		if block.Type == workload.VolumeCSI {
			h.blocks = append(h.blocks, block)
		}
	}
	m.monitor.Change(func() { m.holds[alloc] = h })
	return h
}

// Empty reports whether the allocation has no CSI volume.
func (h *Hold) Empty() bool { return len(h.blocks) == 0 }

// Unmounting reports whether the servers wait for word of an unmount, which is about to be sent.
func (h *Hold) Unmounting() bool {
	h.manager.monitor.Lock()
	defer h.manager.monitor.Unlock()
	return h.manager.lent[h.alloc] == 0 && slices.ContainsFunc(h.manager.entries[h.alloc], func(e *entry) bool { return e.in(structs.ClaimUnpublishing) && !e.confirmed })
}

// Release says that no task of the allocation runs, or ever will again.
func (h *Hold) Release() { h.manager.Unmount(h.alloc) }

// Unmount ends an allocation's hold. None of its tasks may run, or start under this agent. A claim that stays is mounted again by the next.
func (m *Manager) Unmount(alloc structs.AllocID) {
	m.monitor.Change(func() {
		delete(m.holds, alloc)
		for _, e := range m.entries[alloc] {
			if e.endInspection != nil {
				e.endInspection()
			}
		}
	})
}

func (h *Hold) released() bool {
	h.manager.monitor.Lock()
	defer h.manager.monitor.Unlock()
	return h.manager.holds[h.alloc] == nil
}

func (h *Hold) block(name string) *workload.VolumeRequest {
	return (&workload.Group{Volumes: h.blocks}).Volume(name)
}

func (h *Hold) entriesLocked() []*entry { return h.manager.entries[h.alloc] }

func (h *Hold) entryLocked(block string) *entry {
	for _, e := range h.manager.entries[h.alloc] {
		if e.order != nil && e.order.Claim.Block == block {
			return e
		}
	}
	return nil
}

// Expected returns where the volumes will be, as soon as their claims are known.
// waiting hears what holds it up, each time that changes.
func (h *Hold) Expected(ctx context.Context, waiting func(string)) (Paths, error) {
	return h.await(ctx, waiting, func(*entry) (string, error) { return "", nil })
}

// obstacleLocked says why a task cannot start on the claim's mount yet, or "".
func (m *Manager) obstacleLocked(e *entry) (string, error) {
	claim, failure := e.order.Claim, e.failureOf(structs.StepNodePublish)
	switch ending := m.endingLocked(e); {
	case ending && e.record != nil && e.record.Done && e.death == nil && e.changing:
		return "to be mounted", nil
	case ending && e.record != nil && e.record.Done && e.death == nil:
		return "", nil // for poststop tasks
	case ending:
		return "", errs.Errorf(errs.Stale, "the claim on volume %q has ended", claim.Volume.ID)
	case claim.State == structs.ClaimWaiting:
		return "to be free", nil
	case !claim.Ready && !e.order.SecretsWithheld:
		return "to be attached", nil
	case e.verified && !e.changing:
		return "", nil
	case e.order.SecretsWithheld && m.watchedLocked(e) && e.answeredAt.IsZero():
		return "to be probed", nil
	case e.order.SecretsWithheld:
		return "to be mounted, which needs secrets that the servers cannot open: `volume explain` says which", nil
	case e.death != nil && e.death.undone && e.death.unconfirmed != nil:
		return "to be mounted again, once a server has confirmed the claim", nil
	case m.deadSharerLocked(e) != nil:
		return fmt.Sprintf("to be mounted, once allocation %s is off its dead mount", m.deadSharerLocked(e).key.Alloc.Short()), nil
	case m.staleLocked(e) != nil, m.unrecordedUseLocked(e):
		return "to be rid of an earlier mount on this node", nil
	case failure != nil:
		return "to be mounted: " + failure.Err.Message, nil
	}
	return "to be mounted", nil
}

func (h *Hold) await(ctx context.Context, waiting func(string), obstacle func(*entry) (string, error)) (Paths, error) {
	monitor, told := &h.manager.monitor, ""
	for ctx.Err() == nil {
		monitor.Lock()
		paths, wait, err := h.pathsLocked(obstacle)
		changed := monitor.ChangedLocked()
		monitor.Unlock()
		if wait == "" {
			return paths, err
		}
		if wait != told {
			waiting(wait)
			told = wait
		}
		h.manager.config.Runtime.Wait(ctx, changed, watch.Never)
	}
	return nil, ctx.Err()
}

func (h *Hold) pathsLocked(obstacle func(*entry) (string, error)) (paths Paths, wait string, err error) {
	paths = Paths{}
	for _, block := range h.blocks {
		e := h.entryLocked(block.Name)
		if e == nil {
			return nil, fmt.Sprintf("Waiting for a server to confirm the claim of volume block %q", block.Name), nil
		}
		switch why, err := obstacle(e); {
		case err != nil:
			return nil, "", err
		case why != "":
			return nil, fmt.Sprintf("Waiting for volume %q %s", e.key.Volume.ID, why), nil
		}
		paths[block.Name] = h.manager.targetOf(e.recordToBe())
	}
	return paths, "", nil
}
