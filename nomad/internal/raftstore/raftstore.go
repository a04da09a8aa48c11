// Package raftstore owns a server's data folder: its lock, its identity, and
// Raft's log and snapshots. Only the folder's owner can read what it holds.
package raftstore

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/google/uuid"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// format is the version of the folder's layout.
	format = 1

	logDir      = "raft/wal"
	snapshotDir = "raft/snapshots"

	segmentSize   = 8 << 20
	keptSnapshots = 2
	cachedEntries = 512
	// reserve is the room that writes leave free, so that the log can always start a segment and hold an election.
	reserve = 2 * segmentSize
)

// Store is where Raft keeps its state.
type Store struct {
	ID        raft.ServerID
	Log       raft.LogStore
	Stable    raft.StableStore
	Snapshots raft.SnapshotStore

	// These are nil in memory. The folder's descriptor holds the lock.
	folder *os.File
	wal    *diskLog

	mu       sync.Mutex
	identity identity
	// unsaved is true while a file differs from identity.
	unsaved bool
}

// InMemory returns a store that forgets everything.
func InMemory() *Store {
	log := raft.NewInmemStore()
	return &Store{ID: raft.ServerID(uuid.NewString()), Log: log, Stable: log, Snapshots: raft.NewInmemSnapshotStore()}
}

// Open locks the folder and opens it, making it if need be. failed is called if
// a write to the log fails: the log's tail is then unknown until it is opened again.
func Open(dir string, logger hclog.Logger, failed func(error)) (*Store, error) {
	folder, err := lock(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{folder: folder}
	if err := s.open(logger, failed); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", dir, err), s.Close())
	}
	return s, nil
}

func lock(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the data folder: %w", err)
	}
	folder, err := os.Open(dir)
	if err != nil {
		return nil, fmt.Errorf("open the data folder: %w", err)
	}
	switch err = unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB); {
	case errors.Is(err, unix.EWOULDBLOCK):
		err = errors.New("another agent is using it")
	case err == nil:
		err = folder.Chmod(0o700)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("lock the data folder %s: %w", dir, err), folder.Close())
	}
	return folder, nil
}

func (s *Store) open(logger hclog.Logger, failed func(error)) (err error) {
	if s.identity, err = s.readIdentity(); err != nil {
		return err
	}
	hasLog, err := s.hasLogFiles()
	if err == nil && !hasLog {
		err = s.takeNewID(logger, "its Raft log is missing")
	}
	if err != nil {
		return err
	}
	if err := s.openWholeLog(logger, failed); err != nil {
		return err
	}
	s.ID, s.Stable = s.identity.ID, s.wal
	if err := s.dropOvertakenLog(); err != nil {
		return err
	}
	s.Log, err = raft.NewLogCache(cachedEntries, s.wal)
	return err
}

func (s *Store) path(names ...string) string {
	return filepath.Join(s.folder.Name(), filepath.Join(names...))
}

// dropOvertakenLog finishes the installation of a snapshot that a crash cut
// short. The log takes no gap, so it could not be appended to again.
func (s *Store) dropOvertakenLog() error {
	snapshots, listErr := s.Snapshots.List()
	first, firstErr := s.wal.FirstIndex()
	last, lastErr := s.wal.LastIndex()
	if err := errors.Join(listErr, firstErr, lastErr); err != nil || len(snapshots) == 0 || last == 0 || last >= snapshots[0].Index {
		return err
	}
	return s.wal.DeleteRange(first, last)
}

// CheckRoom refuses a write of size bytes that would leave the disk too full for the log to go on.
func (s *Store) CheckRoom(size int) error {
	var disk unix.Statfs_t
	if s.folder == nil || unix.Fstatfs(int(s.folder.Fd()), &disk) != nil || disk.Blocks == 0 {
		return nil
	}
	if free, need := disk.Bavail*uint64(disk.Bsize), uint64(size)+reserve; free < need {
		return errs.Errorf(errs.Unavailable, "nothing was written, as the leader's disk is full: %s has %s free and needs %s",
			s.folder.Name(), humanize.IBytes(free), humanize.IBytes(need))
	}
	return nil
}

// Close closes the log and gives up the lock.
func (s *Store) Close() error {
	var err error
	if s.wal != nil {
		err = s.wal.Close()
	}
	if s.folder != nil {
		// A child between fork and exec shares the descriptor, and would keep the lock.
		err = errors.Join(err, unix.Flock(int(s.folder.Fd()), unix.LOCK_UN), s.folder.Close())
	}
	return err
}

// Full reports whether the disk has too little room for any write.
func (s *Store) Full() bool { return s.CheckRoom(0) != nil }
