// Package pause is the hook that holds an allocation still while its volumes are snapshotted:
//
//	before → sync → freeze → sync → (the cuts) → thaw → after
//
// A pause is on disk before its first command runs, so a later agent runs after for it. No task starts
// while the others are frozen, and one that ends or has to stop breaks the pause. Whatever is in doubt counts as broken.
package pause

import (
	"context"
	"sync"

	"github.com/pannier-io/pannier/client/hook"
	"github.com/pannier-io/pannier/client/store"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const table store.Table[record] = "pauses"

// record is what is stored of one allocation's pauses.
type record struct {
	// Owed is the ID of one that has yet to run After, or empty.
	Owed  string
	After []wire.TaskCommand
	// Past has the latest that are over, oldest first.
	Past []outcome
}

type outcome struct {
	ID    string
	Reply wire.ResumeReply
}

// Flush returns nil once all that has been written to the allocation's volumes is on their disks.
type Flush func(context.Context, structs.AllocID) error

// Manager serves the pauses of a node's allocations. It is safe for concurrent use.
type Manager struct {
	store *store.Store
	flush Flush

	mu sync.Mutex
	// saved has the records of the last agent that no allocation has taken yet.
	saved  map[string]*record
	allocs map[structs.AllocID]*allocation
}

// New reads the node's records.
func New(file *store.Store, flush Flush) (*Manager, error) {
	saved, err := table.All(file)
	return &Manager{store: file, flush: flush, saved: saved, allocs: map[structs.AllocID]*allocation{}}, err
}

// Hook returns the manager's part in allocations.
func (m *Manager) Hook() hook.Hook {
	return hook.Hook{Alloc: func(alloc hook.Alloc) hook.AllocSteps {
		a := &allocation{manager: m, handle: alloc, id: alloc.Current().ID}
		m.mu.Lock()
		defer m.mu.Unlock()
		a.restore(m.saved[string(a.id)])
		delete(m.saved, string(a.id))
		m.allocs[a.id] = a
		return hook.AllocSteps{Task: a.addTask, Steps: hook.Steps{Loop: a.serve, Close: func() { m.forget(a) }}}
	}}
}

func (m *Manager) forget(a *allocation) {
	a.close()
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.allocs, a.id)
}

func (m *Manager) find(id structs.AllocID) *allocation {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.allocs[id]
}

func errNotHere(id structs.AllocID) error {
	return errs.Errorf(errs.NotFound, "allocation %s is not running on the node", id.Short())
}

// Pause serves wire.Pause.
func (m *Manager) Pause(ctx context.Context, request *wire.PauseRequest) (*wire.Empty, error) {
	if err := structs.ValidateName("the pause's ID", request.ID); err != nil {
		return nil, err
	}
	a := m.find(request.Alloc)
	if a == nil {
		return nil, errNotHere(request.Alloc)
	}
	return &wire.Empty{}, a.pause(ctx, request)
}

// Resume serves wire.Resume.
func (m *Manager) Resume(ctx context.Context, request *wire.ResumeRequest) (*wire.ResumeReply, error) {
	a := m.find(request.Alloc)
	if a == nil {
		return &wire.ResumeReply{Broken: errNotHere(request.Alloc).Error()}, nil
	}
	return a.resume(ctx, request.ID)
}
