package raftstore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	wal "github.com/hashicorp/raft-wal"
	walfs "github.com/hashicorp/raft-wal/fs"
	"github.com/hashicorp/raft-wal/metadb"
	"github.com/hashicorp/raft-wal/segment"
	"github.com/hashicorp/raft-wal/types"
)

// diskLog is raft-wal, with its failed appends reported. It also mends three
// faults of v0.4.0, each of which leaves a log that cannot be used again: see
// segmentFiles.Open, segmentList.Load and DeleteRange. The files keep raft-wal's format.
type diskLog struct {
	*wal.WAL
	list   *segmentList
	failed func(error)
	// writing keeps an append from starting a rotation while a range is deleted.
	writing sync.Mutex
}

func openLog(dir string, segmentSize int, logger hclog.Logger, failed func(error)) (*diskLog, error) {
	files := segmentFiles{segment.NewFiler(dir, privateFiles{walfs.New()}), new(atomic.Uint64)}
	list := &segmentList{files: files}
	log, err := wal.Open(dir, wal.WithLogger(logger), wal.WithSegmentSize(segmentSize), wal.WithSegmentFiler(files), wal.WithMetaStore(list))
	if err != nil {
		return nil, errors.Join(err, list.Close())
	}
	return &diskLog{WAL: log, list: list, failed: failed}, nil
}

func (l *diskLog) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l *diskLog) StoreLogs(entries []*raft.Log) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	err := l.WAL.StoreLogs(entries)
	// Only the disk's errors count: Raft recovers by itself from an append out of order.
	if _, ofDisk := errors.AsType[syscall.Errno](err); ofDisk || errors.Is(err, wal.ErrSealed) {
		l.failed(fmt.Errorf("cannot write the Raft log; is the disk full? %w", err))
	}
	return err
}

// DeleteRange first waits for a full segment's rotation, which raft-wal runs in
// the background and would otherwise apply to the wrong segment.
func (l *diskLog) DeleteRange(first, last uint64) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	if end, _ := l.LastIndex(); end > 0 {
		// Only an append waits. This one is out of order, and so is then refused.
		_ = l.WAL.StoreLog(&raft.Log{Index: end})
	}
	return l.WAL.DeleteRange(first, last)
}

// Close also closes the list, which raft-wal leaves open and locked.
func (l *diskLog) Close() error { return errors.Join(l.WAL.Close(), l.list.Close()) }

type segmentFiles struct {
	types.SegmentFiler
	// endBy is an index. A segment that began by then ends with its next append.
	endBy *atomic.Uint64
}

// Open scans a segment that was sealed with no index. raft-wal leaves one
// whenever a follower drops entries that a new leader does not have.
func (f segmentFiles) Open(info types.SegmentInfo) (types.SegmentReader, error) {
	if info.IndexStart == 0 {
		return f.RecoverTail(info)
	}
	return f.SegmentFiler.Open(info)
}

// segmentList is raft-wal's record of its segments.
type segmentList struct {
	metadb.BoltMetaDB
	files segmentFiles
}

// Load finishes a rotation that a stop or a crash cut short: the last segment
// is full, and raft-wal would refuse every append.
func (l *segmentList) Load(dir string) (types.PersistentState, error) {
	state, err := l.BoltMetaDB.Load(dir)
	if err == nil {
		err = os.Chmod(filepath.Join(dir, metadb.FileName), 0o600)
	}
	if err != nil || len(state.Segments) == 0 {
		return state, err
	}
	tail := state.Segments[len(state.Segments)-1]
	full, last, err := l.inspect(tail)
	if err != nil || !full {
		return state, err
	}
	next := tail
	next.ID, next.CreateTime = state.NextSegmentID, time.Now()
	state.NextSegmentID++
	state.Segments = state.Segments[:len(state.Segments)-1]
	if last >= tail.MinIndex {
		// The write that held its index may be torn, so it is left to be scanned.
		tail.SealTime, tail.MaxIndex = time.Now(), last
		next.BaseIndex, next.MinIndex = last+1, last+1
		state.Segments = append(state.Segments, tail)
	}
	state.Segments = append(state.Segments, next)
	return state, l.CommitState(state)
}

func (l *segmentList) inspect(tail types.SegmentInfo) (full bool, last uint64, err error) {
	file, err := l.files.RecoverTail(tail)
	if errors.Is(err, fs.ErrNotExist) {
		return false, 0, nil
	}
	if err != nil {
		return false, 0, err
	}
	defer file.Close()
	full, _, err = file.Sealed()
	return full, file.LastIndex(), err
}

// privateFiles makes the log's segments 0600.
type privateFiles struct{ types.VFS }

func (p privateFiles) Create(dir, name string, size uint64) (types.WritableFile, error) {
	file, err := p.VFS.Create(dir, name, size)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(filepath.Join(dir, name), 0o600); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
