//go:build linux

package local

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/internal/extents"
)

const (
	// mirrorSlice bounds one clone, which keeps the file's writers out, and how much of a copy is left unwritten.
	mirrorSlice = 4 << 20
	// mirrorChunk is what is compared at a time, and the least that is worth a mirror.
	mirrorChunk = 256 << 10
	// mirrorWorkers bounds the slices that are compared at once.
	mirrorWorkers = 8
)

// A mirror brings a copy of a file up to date, whatever it holds, by writing only what differs. The
// copy is exact if nothing writes to the file meanwhile. It goes by content or by blocks, and never by times.
type mirror struct {
	from, to *os.File
	// clones is true if the two can share blocks, and mapped if their extents then say which they do.
	clones, mapped bool
	// blank is true while nothing has been written to a new copy.
	blank bool
	// live is true while the file's writers run, who must not be held up by the copy's cached writes.
	live bool
}

// newMirror needs the copy open for reading too.
func newMirror(from, to *os.File) (*mirror, error) {
	size, err := to.Seek(0, io.SeekEnd)
	m := &mirror{from: from, to: to, blank: size == 0}
	m.clones = m.clone(span{0, mirrorChunk}) == nil
	m.mapped = m.clones && isOn(from, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC)
	m.blank = m.blank && !m.clones
	return m, err
}

// isOn reports whether the file is on one of these types of file system.
func isOn(file *os.File, types ...uint32) bool {
	var fs unix.Statfs_t
	return unix.Fstatfs(int(file.Fd()), &fs) == nil && slices.Contains(types, uint32(fs.Type))
}

func (m *mirror) clone(s span) error {
	return unix.IoctlFileCloneRange(int(m.to.Fd()), &unix.FileCloneRange{
		Src_fd: int64(m.from.Fd()), Src_offset: uint64(s.start), Src_length: uint64(s.size()), Dest_offset: uint64(s.start),
	})
}

// catchUp finds the differences itself.
func (m *mirror) catchUp() error {
	size, err := m.from.Seek(0, io.SeekEnd)
	switch {
	case err != nil:
		return err
	case m.clones && !m.mapped || size < mirrorChunk:
		m.blank = false
		return cmp.Or(m.to.Truncate(0), copyBytes(m.from, m.to))
	}
	if err := m.to.Truncate(size); err != nil {
		return err
	}
	if !m.mapped {
		return m.update([]span{{0, size}})
	}
	changed, err := extents.Differences(m.from, m.to)
	if err != nil {
		return err
	}
	spans := make([]span, len(changed))
	for i, s := range changed {
		spans[i] = span{s.Start, s.End}
	}
	return m.update(spans)
}

// update takes spans in order, outside of which the two are known to be the same.
func (m *mirror) update(spans []span) error {
	defer func() { m.blank = false }()
	size, err := m.to.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if spans, err = m.withoutLongHoles(spans); err != nil {
		return err
	}
	pieces := sliced(spans, mirrorSlice, size)
	if m.clones {
		// What cannot be cloned is copied.
		pieces = slices.DeleteFunc(pieces, func(s span) bool { return m.clone(s) == nil })
	}
	failures := make([]error, min(mirrorWorkers, runtime.GOMAXPROCS(0), len(pieces)))
	var taken atomic.Int64
	var working sync.WaitGroup
	for worker := range failures {
		working.Go(func() {
			buffer := make([]byte, 2*mirrorChunk)
			for i := taken.Add(1); i <= int64(len(pieces)) && failures[worker] == nil; i = taken.Add(1) {
				failures[worker] = m.copyPiece(pieces[i-1], buffer)
			}
		})
	}
	working.Wait()
	return cmp.Or(failures...)
}

// withoutLongHoles leaves out of long spans what is a hole in both files.
func (m *mirror) withoutLongHoles(spans []span) (kept []span, _ error) {
	for _, s := range spans {
		if s.size() < mirrorChunk {
			kept = append(kept, s)
			continue
		}
		original, err := dataSpans(m.from, s)
		copied, copiedErr := dataSpans(m.to, s)
		if err != nil || copiedErr != nil {
			return nil, cmp.Or(err, copiedErr)
		}
		kept = append(kept, merged(append(original, copied...))...)
	}
	return kept, nil
}

var zeroChunk [mirrorChunk]byte

func (m *mirror) copyPiece(piece span, buffer []byte) error {
	for _, chunk := range sliced([]span{piece}, mirrorChunk, piece.end) {
		want, have := buffer[:chunk.size()], zeroChunk[:chunk.size()]
		if _, err := m.from.ReadAt(want, chunk.start); errors.Is(err, io.EOF) && m.live {
			return nil // a task has cut it short
		} else if err != nil {
			return err
		}
		if !m.blank {
			have = buffer[mirrorChunk:][:chunk.size()]
			if _, err := m.to.ReadAt(have, chunk.start); err != nil {
				return err
			}
		}
		if bytes.Equal(want, have) || bytes.Equal(want, zeroChunk[:len(want)]) && m.punch(chunk) == nil {
			continue
		}
		if _, err := m.to.WriteAt(want, chunk.start); err != nil {
			return err
		}
	}
	if m.live && piece.size() >= mirrorChunk {
		// The final sync reports any failure.
		_ = unix.SyncFileRange(int(m.to.Fd()), piece.start, piece.size(), unix.SYNC_FILE_RANGE_WRITE_AND_WAIT)
	}
	return nil
}

func (m *mirror) punch(s span) error {
	return unix.Fallocate(int(m.to.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, s.start, s.size())
}
