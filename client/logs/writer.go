package logs

import (
	"bytes"
	"os"

	"golang.org/x/sys/unix"
)

// Rotation bounds a stream's files.
type Rotation struct {
	MaxFiles    int
	MaxFileSize int64
}

// Writer appends to a stream. It is not safe for concurrent use.
type Writer struct {
	series
	rotation Rotation
	file     *os.File
	index    int
	size     int64
}

// NewWriter carries on where the stream's last writer stopped. The folder must
// stay open for as long as the Writer does. A bound of zero means 10 files, or 10 MiB.
func NewWriter(dir *os.File, task string, stream Stream, rotation Rotation) (*Writer, error) {
	files, err := newSeries(dir, task, stream)
	if err != nil {
		return nil, err
	}
	existing, err := files.indexes()
	if err != nil {
		return nil, err
	}
	if rotation.MaxFiles <= 0 {
		rotation.MaxFiles = 10
	}
	if rotation.MaxFileSize <= 0 {
		rotation.MaxFileSize = 10 << 20
	}
	last := 0
	if len(existing) > 0 {
		last = existing[len(existing)-1]
	}
	w := &Writer{series: files, rotation: rotation}
	if err := w.switchTo(last); err != nil {
		return nil, err
	}
	return w, nil
}

// Write starts a new file when the present one is full, at the end of a line if p
// has one that fits. After an error the Writer can be used again.
func (w *Writer) Write(p []byte) (written int, err error) {
	for {
		part := p[written:]
		room := max(w.rotation.MaxFileSize-w.size, 0)
		overflows := int64(len(part)) > room
		if overflows {
			part = part[:room]
			if end := bytes.LastIndexByte(part, '\n'); end >= 0 {
				part = part[:end+1]
			}
		}
		n, err := w.file.Write(part)
		written += n
		w.size += int64(n)
		if err != nil || !overflows {
			return written, err
		}
		if err := w.switchTo(w.index + 1); err != nil {
			return written, err
		}
	}
}

func (w *Writer) switchTo(index int) error {
	file, size, err := w.open(index, os.O_WRONLY|os.O_CREATE|os.O_APPEND)
	if err != nil {
		return err
	}
	if w.file != nil {
		_ = w.file.Close() // nothing is buffered
	}
	w.file, w.index, w.size = file, index, size

	existing, _ := w.indexes() // what cannot be removed now is tried at the next rotation
	for _, old := range existing {
		if old <= index-w.rotation.MaxFiles {
			_ = unix.Unlinkat(int(w.dir.Fd()), w.name(old), 0)
		}
	}
	return nil
}

// Close closes the present file.
func (w *Writer) Close() error { return w.file.Close() }
