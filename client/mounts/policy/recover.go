package policy

import "github.com/pannier-io/pannier/structs"

// Recovering reports whether the node may have mounts that List does not show. Once false, it stays so.
func (m *Manager) Recovering() bool {
	m.monitor.Lock()
	defer m.monitor.Unlock()
	return m.recoveringLocked()
}

func (m *Manager) recoveringLocked() bool {
	// One leftover that will not go must not hold up every volume of the cluster.
	return m.lost || m.hasOrphansLocked() || m.anyLeftoverLocked(func(l *leftover) bool { return !l.stuck })
}

// GiveUpLeftovers has the mounts of which there is no record undone, without waiting for a server to list the node's claims.
func (m *Manager) GiveUpLeftovers() { m.monitor.Change(func() { m.listed = true }) }

// HoldOrphan keeps the mounts of an allocation that may be running, and of which the node has no record. Call it before Start.
// Until its release no new mount is made, and no unmount confirmed: the allocation may be using any volume.
func (m *Manager) HoldOrphan(alloc structs.AllocID) (release func()) {
	m.monitor.Change(func() { m.orphans[alloc] = true })
	return func() { m.monitor.Change(func() { delete(m.orphans, alloc) }) }
}

func (m *Manager) hasOrphansLocked() bool { return len(m.orphans) > 0 }

// hasLeftoverLocked reports whether a mount of the claim's volume may stand that no record covers.
func (m *Manager) hasLeftoverLocked(e *entry) bool {
	return m.anyLeftoverLocked(func(l *leftover) bool { return l.isOf(e) })
}

// unrecordedUseLocked reports whether something of which there is no record may be using the claim's disk.
// That bars a new mount, and word of an unmount.
func (m *Manager) unrecordedUseLocked(e *entry) bool {
	if e.record != nil && e.record.Done {
		return false
	}
	// The disk may have had another name then. But one leftover that will not go must not stop all the plugin's volumes.
	return m.hasOrphansLocked() || m.hasLeftoverLocked(e) ||
		m.anyLeftoverLocked(func(l *leftover) bool { return l.plugin == e.plugin() && l.alloc != "" && l.failure == nil })
}

// recoverLocked makes a record for each claim that may have been mounted without one, once all claims are known.
// It returns the holds of the allocations that have a mount and no claim to it.
func (m *Manager) recoverLocked() (revoked []*Hold) {
	var unpublished []*Record
	for _, e := range m.all {
		if e.record != nil || e.order == nil || !e.order.Claim.MayBeMounted() {
			continue
		}
		r := NewRecord(e.order.Claim)
		published, staged := m.leftovers[m.targetOf(r)] != nil, m.leftovers[m.stagingOf(r)] != nil
		switch {
		case published && !m.listed:
			m.takeOverLocked(e, r)
		case m.staleLocked(e) != nil:
			// The claim has been waiting for that mount to go, and a record would keep its staging in place.
		case m.lost, staged && e.in(structs.ClaimUnpublishing):
			// A plugin may keep more of a volume than the kernel shows.
			m.recordLocked(e, r)
			if e.in(structs.ClaimUnpublishing) && !m.listed {
				unpublished = append(unpublished, r)
			}
		}
	}
	// A staging alone may be from before the disk was elsewhere. So a claim takes it over only to undo it.
	for _, r := range unpublished {
		if !m.hasTargetLocked(r.Mount.Plugin, r.Mount.Claim.Volume.ID) {
			m.dropLocked(m.stagingOf(r))
		}
	}
	for _, l := range inKeyOrder(m.leftovers) {
		if hold := m.holds[l.alloc]; hold != nil && l.mounted {
			revoked = append(revoked, hold)
		}
	}
	if m.lost {
		m.config.File.ClearLost()
	}
	m.lost, m.listed = false, true
	return revoked
}

// takeOverLocked puts a record in place of the leftovers at its paths.
func (m *Manager) takeOverLocked(e *entry, r *Record) {
	target := m.leftovers[m.targetOf(r)]
	r.Done = target != nil && target.mounted
	m.recordLocked(e, r)
	m.dropLocked(m.targetOf(r))
	m.dropLocked(m.stagingOf(r))
}

func (m *Manager) recordLocked(e *entry, r *Record) {
	e.record, e.recorded = r, true
	m.config.File.PutRecord(RowKey(e.key), r)
	m.config.Plugins.Pin(r.Mount.Plugin)
}
