package policy

import (
	"cmp"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// maxUses is how many source names the node remembers the last disk of.
const maxUses = 1024

// Uses returns the last disk that each source name has meant on the node. A restored backup may not know.
func (m *Manager) Uses() (uses []structs.DiskUse) {
	m.monitor.Lock()
	defer m.monitor.Unlock()
	for _, use := range inKeyOrder(m.uses) {
		uses = append(uses, *use)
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
	m.config.File.PutUse(key, &use)
	if len(m.uses) > maxUses {
		oldest := slices.MinFunc(inKeyOrder(m.uses), func(a, b *structs.DiskUse) int { return cmp.Compare(a.Index, b.Index) })
		delete(m.uses, oldest.Source.String())
		m.config.File.PutUse(oldest.Source.String(), nil)
	}
}

// Users returns the allocations for which the kernel has a volume mounted.
func (m *Manager) Users() (allocs []structs.AllocID) {
	var records []*Record
	m.monitor.Lock()
	for _, e := range m.all {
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
