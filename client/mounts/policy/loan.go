package policy

import (
	"context"
	"slices"
	"sync"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Loan lets a process that has no claim read through an allocation's mounts. None of them is undone until it
// is returned, since the process would keep the file system alive unseen. So that has to end once it is recalled.
type Loan struct {
	manager *Manager
	alloc   structs.AllocID
	once    sync.Once
}

// Borrow takes a loan of the allocation's mounts. For a process that may be running already, call it before Start.
func (m *Manager) Borrow(alloc structs.AllocID) *Loan {
	m.monitor.Change(func() { m.lent[alloc]++ })
	return &Loan{manager: m, alloc: alloc}
}

// Return says that the process is gone. It may be repeated.
func (l *Loan) Return() {
	m := l.manager
	l.once.Do(func() {
		m.monitor.Change(func() {
			if m.lent[l.alloc]--; m.lent[l.alloc] == 0 {
				delete(m.lent, l.alloc)
			}
		})
	})
}

// Mounted returns where the volumes are, by their IDs, once each has been found standing.
func (l *Loan) Mounted(ctx context.Context, waiting func(string)) (map[string]string, error) {
	m := l.manager
	m.monitor.Lock()
	hold, recalled := m.holds[l.alloc], l.recalledLocked()
	m.monitor.Unlock()
	if recalled {
		return nil, errs.Errorf(errs.Stale, "allocation %s no longer has its volumes mounted", l.alloc.Short())
	}
	user := &User{hold: hold}
	for _, block := range hold.blocks {
		user.blocks = append(user.blocks, block.Name)
	}
	paths, err := user.Mounted(ctx, waiting)
	if err != nil {
		return nil, err
	}
	m.monitor.Lock()
	defer m.monitor.Unlock()
	byVolume := map[string]string{}
	for block, path := range paths {
		if e := hold.entryLocked(block); e != nil {
			byVolume[e.key.Volume.ID] = path
		}
	}
	return byVolume, nil
}

// AwaitRecall returns nil once the allocation is ending, or one of its mounts has died.
func (l *Loan) AwaitRecall(ctx context.Context) error { return l.manager.await(ctx, l.recalledLocked) }

// AwaitDeath returns nil once one of the mounts has died. It is for a process that the servers end, after the allocation if they choose.
func (l *Loan) AwaitDeath(ctx context.Context) error {
	return l.manager.await(ctx, func() bool {
		return slices.ContainsFunc(l.manager.entries[l.alloc], func(e *entry) bool { return e.death != nil })
	})
}

func (l *Loan) recalledLocked() bool {
	m := l.manager
	return m.holds[l.alloc] == nil || slices.ContainsFunc(m.entries[l.alloc], func(e *entry) bool {
		return e.death != nil || e.order != nil && m.endingLocked(e)
	})
}
