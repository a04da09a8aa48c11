package raftstore

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/uuid"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/hashicorp/raft-wal/metadb"
)

// The others count on a server for each entry that it acknowledged and each
// vote that it gave. One that has lost any must not answer to its old ID.

// currentTermKey is where Raft keeps its term.
const currentTermKey = "CurrentTerm"

// hasLogFiles looks for both kinds, as raft-wal would make either anew in silence.
func (s *Store) hasLogFiles() (bool, error) {
	files, err := os.ReadDir(s.path(logDir))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	var list, segment bool
	for _, file := range files {
		list, segment = list || file.Name() == metadb.FileName, segment || filepath.Ext(file.Name()) == ".wal"
	}
	return list && segment, err
}

// openWholeLog opens the log, or a new one under a new ID if the snapshot that it goes on from is missing.
func (s *Store) openWholeLog(logger hclog.Logger, failed func(error)) (err error) {
	if err := errors.Join(os.MkdirAll(s.path(logDir), 0o700), os.MkdirAll(s.path(snapshotDir), 0o700)); err != nil {
		return err
	}
	if s.Snapshots, err = openSnapshots(s.path(snapshotDir), logger); err != nil {
		return err
	}
	if s.wal, err = openLog(s.path(logDir), segmentSize, logger, failed); err != nil {
		return err
	}
	snapshots, listErr := s.Snapshots.List()
	first, firstErr := s.wal.FirstIndex()
	if err := errors.Join(listErr, firstErr); err != nil {
		return err
	}
	var newest raft.SnapshotMeta
	if len(snapshots) > 0 {
		newest = *snapshots[0]
	}
	if lacksSnapshot(first, newest.Index, s.identity.Joined) {
		err, s.wal = s.wal.Close(), nil
		if err == nil {
			err = s.takeNewID(logger, "its Raft snapshot is missing")
		}
		if err != nil {
			return err
		}
		return s.openWholeLog(logger, failed)
	}
	// An operator may put back a snapshot that outlived its log. Snapshots are ordered by term, so the next must not be lower.
	term, err := s.wal.GetUint64([]byte(currentTermKey))
	if err != nil || term >= newest.Term {
		return err
	}
	return s.wal.SetUint64([]byte(currentTermKey), newest.Term)
}

// lacksSnapshot takes the indexes of the log's first entry and of the newest snapshot, each zero for none.
func lacksSnapshot(first, snapshot uint64, joined bool) bool {
	return first > snapshot+1 || joined && first == 0 && snapshot == 0
}

// takeNewID leaves the folder with no log and no snapshot.
func (s *Store) takeNewID(logger hclog.Logger, why string) error {
	old := s.identity
	s.identity, s.unsaved = identity{Format: format, ID: raft.ServerID(uuid.NewString()), Cluster: old.Cluster}, true
	if old.ID != "" {
		aside := s.path("raft", "lost-"+string(old.ID))
		logger.Warn("this server has lost data, and starts as a new one with no vote",
			"why", why, "old_id", old.ID, "id", s.identity.ID, "remains_moved_to", aside)
		for _, dir := range []string{snapshotDir, logDir} {
			if err := setAside(s.path(dir), filepath.Join(aside, filepath.Base(dir))); err != nil {
				return err
			}
		}
	}
	// This file comes first: a raft folder without it is taken for another program's.
	return writeIdentityFile(s.path(), s.identity)
}

// setAside keeps what is left, which may be the cluster's last copy.
func setAside(from, to string) error {
	files, err := os.ReadDir(from)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(files) == 0 {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	return os.Rename(from, to)
}
