// Package policy decides what a node stages, publishes, unpublishes, unstages, records and reports.
//
// It acts on two facts: the claims that the servers last sent, and the holds of
// allocations whose tasks may be running. A volume is mounted while it has both,
// and unmounted once the hold is gone, with or without a server. Each mount is on
// disk before its first call, a volume has one call at a time, and the last user
// unstages. An unmount is reported only when nothing is left, and that claim is
// never mounted again. next.go picks each claim's next action.
//
// Mounts are probed while they are held, and one that has died is made again: see heal.go.
//
// The records may have been lost. So each start looks for mounts that they do not
// cover, and records them again or undoes them: see recover.go and leftover.go.
//
// It does no I/O, reads no clock and starts no goroutine but through the interfaces in
// host.go. Package mounts gives it the real machine, and the simulation a model of one.
package policy

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pannier-io/pannier/client/internal/watch"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
)

// Manager owns the node's mounts. It is safe for concurrent use.
type Manager struct {
	config Config
	ctx    context.Context

	monitor watch.Monitor
	// all holds the entries oldest first, so that equal inputs give equal actions.
	all      []*entry
	entries  map[structs.AllocID][]*entry
	holds    map[structs.AllocID]*Hold
	busy     busyVolumes
	released *released
	// uses go by their source names.
	uses map[string]*structs.DiskUse

	// leftovers go by their paths on the host.
	leftovers map[string]*leftover
	// orphans are the allocations that HoldOrphan holds.
	orphans map[structs.AllocID]bool
	// lent counts the loans of each allocation's mounts.
	lent map[structs.AllocID]int
	// lost is true from the loss of the records until the servers have listed the node's claims.
	lost bool
	// listed is true once no claim is expected to account for a leftover.
	listed bool
}

// New takes over what an earlier agent saved, and does nothing about it until Start. Its workers end with the context.
func New(ctx context.Context, config Config, saved Saved) (*Manager, error) {
	m := &Manager{
		config: config, ctx: ctx, released: newReleased(config.File, saved.Released), uses: saved.Uses, lost: saved.Lost,
		entries: map[structs.AllocID][]*entry{}, holds: map[structs.AllocID]*Hold{}, busy: busyVolumes{map[structs.VolumeKey]bool{}},
		orphans: map[structs.AllocID]bool{}, lent: map[structs.AllocID]int{},
	}
	for _, r := range inKeyOrder(saved.Records) {
		e := m.addLocked(r.Mount.Claim)
		e.record, e.recorded = r, true
		config.Plugins.Pin(r.Mount.Plugin)
	}
	if err := m.findLeftovers(); err != nil {
		return nil, fmt.Errorf("look for the node's mounts: %w", err)
	}
	m.adoptCopies(saved.Copies)
	return m, nil
}

// Start begins to undo every mount that has no hold, so take the holds of restored allocations first.
func (m *Manager) Start() {
	m.monitor.Lock()
	defer m.monitor.Unlock()
	for _, e := range m.all {
		m.config.Runtime.Go(func() { m.work(e) })
	}
	m.config.Runtime.Go(m.watchMounts)
	for _, l := range inKeyOrder(m.leftovers) {
		m.config.Runtime.Go(func() { m.removeLeftover(l) })
	}
	if m.recoveringLocked() && m.config.Recovered != nil {
		m.config.Runtime.Go(func() {
			if m.await(m.ctx, func() bool { return !m.recoveringLocked() }) == nil {
				m.config.Recovered()
			}
		})
	}
}

// Update applies a sync's claims. Call it after Start, once the sync's allocations have their holds.
func (m *Manager) Update(sync *wire.SyncReply) {
	var revoked []*Hold
	m.monitor.Change(func() {
		touched := map[*entry]*wire.ClaimOrder{}
		if sync.Full {
			for _, e := range m.all {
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
		for _, e := range m.all {
			order, changed := touched[e]
			if !changed {
				continue
			}
			e.receive(order)
			m.repeatReportLocked(e)
			if hold := m.holds[e.key.Alloc]; hold != nil && m.endingLocked(e) {
				revoked = append(revoked, hold)
			}
		}
		if sync.Full && (m.lost || !m.listed) {
			revoked = append(revoked, m.recoverLocked()...)
		}
	})
	for _, hold := range revoked {
		hold.holder.Revoked()
	}
}

// PluginHealthy tries the plugin's failed steps again at once.
func (m *Manager) PluginHealthy(plugin structs.PluginID) {
	m.monitor.Change(func() {
		for _, e := range m.all {
			if e.plugin() == plugin {
				e.skipBackoff = true
			}
		}
	})
}

// List returns every mount that the node has, may have, or has been told to make.
func (m *Manager) List() []structs.MountReport {
	m.monitor.Lock()
	defer m.monitor.Unlock()
	list := m.listLocked()
	for _, e := range m.all {
		if e.record == nil && !m.endingLocked(e) && e.order.Claim.Ready {
			list = append(list, NewRecord(e.order.Claim).Mount)
		}
	}
	for _, l := range inKeyOrder(m.leftovers) {
		named := structs.MountReport{Plugin: l.plugin, Claim: structs.ClaimKey{Volume: structs.VolumeKey{ID: l.volume}}}
		if l.stuck && !slices.Contains(list, named) {
			list = append(list, named)
		}
	}
	return list
}

// AwaitNone returns nil once the node has no mount.
func (m *Manager) AwaitNone(ctx context.Context) error {
	return m.await(ctx, func() bool { return len(m.listLocked())+len(m.leftovers) == 0 })
}

func (m *Manager) listLocked() []structs.MountReport {
	var list []structs.MountReport
	for _, e := range m.all {
		if e.record != nil {
			list = append(list, e.record.Mount)
		}
	}
	return list
}

// await returns nil once the condition, which runs under the lock, is true.
func (m *Manager) await(ctx context.Context, condition func() bool) error {
	for ctx.Err() == nil {
		m.monitor.Lock()
		met, changed := condition(), m.monitor.ChangedLocked()
		m.monitor.Unlock()
		if met {
			return nil
		}
		m.config.Runtime.Wait(ctx, changed, watch.Never)
	}
	return ctx.Err()
}

func (m *Manager) now() time.Time { return m.config.Runtime.Now() }

func inKeyOrder[V any](rows map[string]V) (values []V) {
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		values = append(values, rows[key])
	}
	return values
}

func (m *Manager) addLocked(key structs.ClaimKey) *entry {
	e := &entry{key: key}
	m.all, m.entries[key.Alloc] = append(m.all, e), append(m.entries[key.Alloc], e)
	return e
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
		e = m.addLocked(key)
		m.config.Runtime.Go(func() { m.work(e) })
	}
	return e
}

func (m *Manager) forgetLocked(e *entry) {
	is := func(other *entry) bool { return other == e }
	m.all = slices.DeleteFunc(m.all, is)
	left := slices.DeleteFunc(m.entries[e.key.Alloc], is)
	if m.entries[e.key.Alloc] = left; len(left) == 0 {
		delete(m.entries, e.key.Alloc)
	}
}
