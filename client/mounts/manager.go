// Package mounts stages, mounts, unmounts and unstages the node's CSI volumes.
//
// It acts on two facts: the claims that the servers last sent, and the holds of
// allocations whose tasks may be running. A volume is mounted while it has both,
// and unmounted once the hold is gone, with or without a server. Each mount is on
// disk before its first call, a volume has one call at a time, and the last user
// unstages. An unmount is reported only when nothing is left, and that claim is
// never mounted again. The whole policy is in next.go.
//
// The records may have been lost. So each start looks for mounts that they do not
// cover, and books them again or undoes them: see rebook.go and leftover.go.
package mounts

import (
	"context"
	"fmt"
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
	Dir string
	// MovedDirs are former places of Dir. What is mounted there is undone.
	MovedDirs []string
	// CopyDir holds a copy of each record.
	CopyDir string
	Store   *store.Store
	Plugins *registry.Registry
	Logger  hclog.Logger
	// Report and Usage pass the node's word on to the servers.
	Report func(structs.ClaimReport)
	Usage  func(structs.VolumeUsage)
	// Look tells what is at a path. Nil means ask the kernel.
	Look func(path string) (Presence, error)
	// Detach unmounts all that is at or below a path, without a plugin. Nil means tell the kernel.
	Detach func(path string) error
	// Recovered, if set, hears that Recovering has turned false.
	Recovered func()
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
	// uses go by their source names.
	uses map[string]*structs.DiskUse

	// leftovers go by their paths on the host.
	leftovers map[string]*leftover
	// orphans are the allocations that HoldOrphan holds.
	orphans map[structs.AllocID]bool
	// lost is true from the loss of the records until the servers have listed the node's claims.
	lost bool
	// listed is true once no claim is expected to account for a leftover.
	listed bool
}

// New reads the node's books, and does nothing about them until Start.
func New(config Config) (*Manager, error) {
	if config.Look == nil {
		config.Look = look
	}
	if config.Detach == nil {
		config.Detach = detach
	}
	records, err := loadRecords(config.Store)
	if err != nil {
		return nil, err
	}
	m := &Manager{
		config:  config,
		entries: map[structs.AllocID][]*entry{}, holds: map[structs.AllocID]*Hold{}, busy: map[structs.VolumeKey]bool{},
		orphans: map[structs.AllocID]bool{},
	}
	if m.released, err = loadReleased(config.Store); err != nil {
		return nil, err
	}
	if m.uses, err = useTable.All(config.Store); err != nil {
		return nil, err
	}
	for _, r := range records {
		key := r.Mount.Claim
		m.entries[key.Alloc] = append(m.entries[key.Alloc], &entry{key: key, record: r, booked: true})
		config.Plugins.Pin(r.Mount.Plugin)
	}
	if m.lost, err = isLost(config.Store); err != nil {
		return nil, err
	}
	if err := m.findLeftovers(); err != nil {
		return nil, fmt.Errorf("look for the node's mounts: %w", err)
	}
	if err := m.bookCopies(); err != nil {
		return nil, fmt.Errorf("look for the node's mounts: %w", err)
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
	for _, l := range m.leftovers {
		m.workers.Go(func() { m.removeLeftover(l) })
	}
	if m.recoveringLocked() && m.config.Recovered != nil {
		m.workers.Go(func() {
			if m.monitor.Await(m.ctx, func() bool { return !m.recoveringLocked() }) == nil {
				m.config.Recovered()
			}
		})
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
		if sync.Full && (m.lost || !m.listed) {
			revoked = append(revoked, m.rebookLocked()...)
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

// List returns every mount that the node has, may have, or has been told to make.
func (m *Manager) List() []structs.MountReport {
	m.monitor.Lock()
	defer m.monitor.Unlock()
	list := m.listLocked()
	for e := range m.allLocked() {
		if e.record == nil && !m.endingLocked(e) && e.order.Claim.Ready {
			list = append(list, newRecord(e.order.Claim).Mount)
		}
	}
	for _, l := range m.leftovers {
		named := structs.MountReport{Plugin: l.plugin, Claim: structs.ClaimKey{Volume: structs.VolumeKey{ID: l.volume}}}
		if l.stuck && !slices.Contains(list, named) {
			list = append(list, named)
		}
	}
	return list
}

// AwaitNone returns nil once the node has no mount.
func (m *Manager) AwaitNone(ctx context.Context) error {
	return m.monitor.Await(ctx, func() bool { return len(m.listLocked())+len(m.leftovers) == 0 })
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
