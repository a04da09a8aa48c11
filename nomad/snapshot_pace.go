package nomad

import "time"

const (
	minSnapshotEntries = 32 << 10
	// rowsPerEntry is about how many rows can be restored in the time that it takes to replay one entry.
	rowsPerEntry = 4
)

// snapshotEntries is how many entries go by between two Raft snapshots. Each writes the whole state,
// so at a fixed number a write would cost more the more rows there are.
func snapshotEntries(rows int) uint64 { return uint64(max(minSnapshotEntries, rows/rowsPerEntry)) }

func (s *Server) paceSnapshots() {
	for {
		if err := s.setSnapshotEntries(snapshotEntries(s.fsm.state.Snapshot().Rows())); err != nil {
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
