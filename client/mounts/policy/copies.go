package policy

// Each record has a copy in a file of its own. If the node's file is lost with the claim gone too, only the copy
// can name the disk to the plugin, which may have a device to unmap. Copies are not synced: a power cut ends the mounts too.

// updateCopy is for the entry's worker, after it may have made or dropped the record.
func (m *Manager) updateCopy(e *entry) {
	m.monitor.Lock()
	r := e.record
	m.monitor.Unlock()
	var err error
	if r == nil {
		err = m.config.File.RemoveCopy(e.key)
	} else if !e.copied {
		err = m.config.File.WriteCopy(r)
	}
	if e.copied = r != nil && err == nil; err != nil {
		m.config.Logger.Debug("cannot keep a copy of a mount's record", "volume", e.key.Volume, "error", err)
	}
}

// adoptCopies takes over the leftovers that have copies, and removes the copies that are of nothing.
func (m *Manager) adoptCopies(copies []*Record) {
	var found []*Record
	for _, r := range copies {
		switch {
		case m.findLocked(r.Mount.Claim) != nil:
		case m.leftovers[m.targetOf(r)] != nil || m.leftovers[m.stagingOf(r)] != nil:
			found = append(found, r)
		default:
			_ = m.config.File.RemoveCopy(r.Mount.Claim) // the next agent tries again
		}
	}
	for _, r := range found {
		m.takeOverLocked(m.addLocked(r.Mount.Claim), r)
	}
}
