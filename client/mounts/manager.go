// Package mounts stages, mounts, unmounts and unstages the node's CSI volumes.
//
// It acts on two facts: the claims that the servers last sent, and the holds of
// allocations whose tasks may be running. A volume is mounted while it has both,
// and unmounted once the hold is gone, with or without a server. Each mount is on
// disk before its first call, a volume has one call at a time, and the last user
// unstages. An unmount is reported only when nothing is left, and that claim is
// never mounted again. The whole policy is in next.go.
package mounts

import (
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/client/registry"
	"github.com/pannier-io/pannier/client/store"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
)

// Config is what a manager needs. Its functions must not block.
type Config struct {
	// Dir holds a folder of mounts for each plugin. Its path has no symbolic links.
	Dir     string
	Store   *store.Store
	Plugins *registry.Registry
	Logger  hclog.Logger
	// Report and Usage pass the node's word on to the servers.
	Report func(structs.ClaimReport)
	Usage  func(structs.VolumeUsage)
	// Look tells what is at a path. Nil means ask the kernel.
	Look func(path string) (Presence, error)
}

// Manager owns the node's mounts. It is safe for concurrent use.
type Manager struct {
	config  Config
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	monitor watch.Monitor
	entries map[structs.AllocID][]*entry
	holds   map[structs.AllocID]*Hold
	// busy marks the volumes that have a call in flight.
	busy     map[structs.VolumeKey]bool
	released *released
}

// New reads the node's books, and does nothing about them until Start.
func New(config Config) (*Manager, error) {
	if config.Look == nil {
		config.Look = look
	}
	records, err := recordTable.All(config.Store)
	if err != nil {
		return nil, err
	}
	m := &Manager{
		config:  config,
		entries: map[structs.AllocID][]*entry{}, holds: map[structs.AllocID]*Hold{}, busy: map[structs.VolumeKey]bool{},
	}
	if m.released, err = loadReleased(config.Store); err != nil {
		return nil, err
	}
	for _, r := range records {
		key := r.Mount.Claim
		m.entries[key.Alloc] = append(m.entries[key.Alloc], &entry{key: key, record: r, booked: true})
		config.Plugins.Pin(r.Mount.Plugin)
	}
	m.ctx, m.cancel = context.WithCancel(context.Background())
	return m, nil
}

// Start begins to undo every mount that has no hold, so take the holds of restored allocations first.
func (m *Manager) Start() {
	m.monitor.Lock()
	defer m.monitor.Unlock()
	for e := range m.allLocked() {
		m.workers.Go(func() { m.work(e) })
	}
}

// Close ends the calls in flight. It leaves the mounts as they are.
func (m *Manager) Close() {
	m.cancel()
	m.workers.Wait()
}

// Update applies a sync's claims. Call it after Start, once the sync's allocations have their holds.
func (m *Manager) Update(sync *wire.SyncReply) {
	var revoked []*Hold
	m.monitor.Change(func() {
		touched := map[*entry]*wire.ClaimOrder{}
		if sync.Full {
			for e := range m.allLocked() {
				touched[e] = nil
			}
		}
		for _, key := range sync.RemovedClaims {
			if e := m.findLocked(key); e != nil {
				touched[e] = nil
			}
		}
		for _, order := range sync.Claims {
			touched[m.findOrAddLocked(order.Claim.Key())] = order
		}
		for e, order := range touched {
			e.receive(order)
			m.repeatReportLocked(e)
			if hold := m.holds[e.key.Alloc]; hold != nil && m.endingLocked(e) {
				revoked = append(revoked, hold)
			}
		}
	})
	for _, hold := range revoked {
		hold.holder.Revoked()
	}
}

// PluginHealthy tries the plugin's failed steps again at once, and checks that its mounts have survived.
func (m *Manager) PluginHealthy(plugin structs.PluginID) {
	m.monitor.Change(func() {
		for e := range m.allLocked() {
			if e.plugin() == plugin {
				e.hurried = true
			}
		}
	})
}

// List returns every mount that the node has, or may have.
func (m *Manager) List() []structs.MountReport {
	m.monitor.Lock()
	defer m.monitor.Unlock()
	return m.listLocked()
}

// AwaitNone returns nil once the node has no mount.
func (m *Manager) AwaitNone(ctx context.Context) error {
	return m.monitor.Await(ctx, func() bool { return len(m.listLocked()) == 0 })
}

func (m *Manager) listLocked() []structs.MountReport {
	var list []structs.MountReport
	for e := range m.allLocked() {
		if e.record != nil {
			list = append(list, e.record.Mount)
		}
	}
	return list
}

func (m *Manager) allLocked() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for _, entries := range m.entries {
			for _, e := range entries {
				if !yield(e) {
					return
				}
			}
		}
	}
}

func (m *Manager) findLocked(key structs.ClaimKey) *entry {
	for _, e := range m.entries[key.Alloc] {
		if e.key == key {
			return e
		}
	}
	return nil
}

func (m *Manager) findOrAddLocked(key structs.ClaimKey) *entry {
	e := m.findLocked(key)
	if e == nil {
		e = &entry{key: key}
		m.entries[key.Alloc] = append(m.entries[key.Alloc], e)
		m.workers.Go(func() { m.work(e) })
	}
	return e
}

func (m *Manager) forgetLocked(e *entry) {
	left := slices.DeleteFunc(m.entries[e.key.Alloc], func(other *entry) bool { return other == e })
	if m.entries[e.key.Alloc] = left; len(left) == 0 {
		delete(m.entries, e.key.Alloc)
	}
}
