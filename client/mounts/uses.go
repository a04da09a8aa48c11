package mounts

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pannier-io/pannier/client/store"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	useTable store.Table[structs.DiskUse] = "disk-uses"
	// maxUses is how many source names the node remembers the last disk of.
	maxUses = 1024
)

// Uses returns the last disk that each source name has meant on the node. A restored backup may not know.
func (m *Manager) Uses() (uses []structs.DiskUse) {
	m.monitor.Lock()
	defer m.monitor.Unlock()
	for _, key := range slices.Sorted(maps.Keys(m.uses)) {
		uses = append(uses, *m.uses[key])
	}
	return uses
}

// rememberUse is for a claim that is about to be mounted. block may be nil.
func (m *Manager) rememberUse(claim *structs.Claim, block *workload.VolumeRequest) {
	if block != nil && block.Ephemeral() {
		return
	}
	m.monitor.Lock()
	defer m.monitor.Unlock()
	use := claim.Use()
	key := use.Source.String()
	m.uses[key] = &use
	useTable.Put(m.config.Store, key, &use)
	if len(m.uses) > maxUses {
		oldest := slices.MinFunc(slices.Collect(maps.Values(m.uses)), func(a, b *structs.DiskUse) int { return cmp.Compare(a.Index, b.Index) })
		delete(m.uses, oldest.Source.String())
		useTable.Delete(m.config.Store, oldest.Source.String())
	}
}

// Users returns the allocations for which the kernel has a volume mounted.
func (m *Manager) Users() (allocs []structs.AllocID) {
	var records []*record
	m.monitor.Lock()
	for e := range m.allLocked() {
		records = append(records, e.record)
	}
	m.monitor.Unlock()
	for _, r := range records {
		if m.isLive(r) {
			allocs = append(allocs, r.Mount.Claim.Alloc)
		}
	}
	return allocs
}
