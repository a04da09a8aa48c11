package mounts

import "github.com/pannier-io/pannier/structs"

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
