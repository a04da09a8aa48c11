package policy

import "github.com/pannier-io/pannier/structs"

// Targets returns where each of the allocation's volumes is mounted now.
func (m *Manager) Targets(alloc structs.AllocID) map[structs.VolumeKey]string {
	m.monitor.Lock()
	defer m.monitor.Unlock()
	targets := map[structs.VolumeKey]string{}
	for _, e := range m.entries[alloc] {
		if e.record != nil && e.record.Done {
			targets[e.key.Volume] = m.targetOf(e.record)
		}
	}
	return targets
}
