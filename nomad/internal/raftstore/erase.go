package raftstore

import (
	"errors"
	"os"

	"github.com/hashicorp/raft-wal/types"
)

// Raft's own trimming erases nothing promptly: it keeps an older snapshot, and the log drops only whole segments.

// EraseUntil removes the snapshots before the index once there is a later one, and has the log start a new segment.
// It reports whether the files are rid of every entry up to the index. If not, take a snapshot, trim the log, and call it again.
func (s *Store) EraseUntil(index uint64) (done bool, err error) {
	if s.folder == nil {
		return true, nil
	}
	files := s.wal.list.files
	files.endBy.Store(index)
	snapshots, listErr := s.Snapshots.List()
	segments, segmentsErr := files.List()
	last, lastErr := s.wal.LastIndex()
	if err := errors.Join(listErr, segmentsErr, lastErr); err != nil || len(snapshots) == 0 || snapshots[0].Index < index {
		return false, err
	}
	for _, snapshot := range snapshots {
		if snapshot.Index < index {
			err = errors.Join(err, os.RemoveAll(s.path(snapshotDir, snapshot.ID)))
		}
	}
	for _, first := range segments {
		if first <= index && last > 0 {
			return false, err
		}
	}
	return err == nil, err
}

func (f segmentFiles) Create(info types.SegmentInfo) (types.SegmentWriter, error) {
	w, err := f.SegmentFiler.Create(info)
	return f.ending(info, w), err
}

func (f segmentFiles) RecoverTail(info types.SegmentInfo) (types.SegmentWriter, error) {
	w, err := f.SegmentFiler.RecoverTail(info)
	return f.ending(info, w), err
}

func (f segmentFiles) ending(info types.SegmentInfo, w types.SegmentWriter) types.SegmentWriter {
	return endingSegment{w, func() bool { return info.BaseIndex <= f.endBy.Load() }}
}

// endingSegment can end before it is full. It then has no index, and segmentFiles.Open scans it.
type endingSegment struct {
	types.SegmentWriter
	due func() bool
}

func (s endingSegment) Sealed() (sealed bool, indexStart uint64, err error) {
	sealed, indexStart, err = s.SegmentWriter.Sealed()
	return sealed || s.due(), indexStart, err
}
