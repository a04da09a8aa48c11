package nomad

import "time"

const (
	minSnapshotEntries = 32 << 10
	// volumesPerEntry is about how many volumes can be restored in the time that it takes to replay one entry.
	volumesPerEntry = 2
)

// snapshotEntries is how many entries go by between two Raft snapshots. Each writes the whole state,
// so at a fixed number a write would cost more the more volumes there are.
func snapshotEntries(volumes int) uint64 {
	return uint64(max(minSnapshotEntries, volumes/volumesPerEntry))
}

func (s *Server) paceSnapshots() {
	for {
		volumes := 0
		for _, count := range s.fsm.state.Snapshot().Counts().Volumes {
			volumes += count
		}
		if err := s.setSnapshotEntries(snapshotEntries(volumes)); err != nil {
			s.logger.Warn("cannot change how often Raft snapshots are taken", "error", err)
		}
		select {
		case <-time.After(snapshotInterval):
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *Server) setSnapshotEntries(entries uint64) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	config := s.raft.ReloadableConfig()
	if config.SnapshotThreshold == entries {
		return nil
	}
	config.SnapshotThreshold = entries
	return s.raft.ReloadConfig(config)
}
