package logs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"
)

const (
	chunkSize      = 64 << 10
	followInterval = 100 * time.Millisecond
)

// Query says what to read.
type Query struct {
	Dir    string
	Task   string
	Stream Stream
	// Offset counts bytes from the oldest that is kept or, with FromEnd, back from the newest.
	Offset  int64
	FromEnd bool
	// Follow waits for more output, until Done is closed and the rest has been read.
	Follow bool
	Done   <-chan struct{}
}

// Chunk is a piece of one file.
type Chunk struct {
	File string
	// Offset is where in File the data ends.
	Offset int64
	// Data is valid only until emit returns.
	Data []byte
}

// Read passes a stream to emit in order, across rotations. A reader that falls
// behind the oldest file skips to it. If the task has never been prepared, the
// error matches fs.ErrNotExist.
func Read(ctx context.Context, query Query, emit func(Chunk) error) error {
	dir, err := OpenDir(query.Dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	files, err := newSeries(dir, query.Task, query.Stream)
	if err != nil {
		return err
	}
	r := &reader{series: files, emit: emit, buffer: make([]byte, chunkSize)}
	if err := r.seek(query.Offset, query.FromEnd); err != nil {
		return err
	}
	for following := query.Follow; ; {
		if err := r.catchUp(ctx); err != nil || !following {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-query.Done:
			following = false
		case <-time.After(followInterval):
		}
	}
}

type reader struct {
	series
	emit   func(Chunk) error
	buffer []byte
	index  int
	offset int64
}

func (r *reader) seek(distance int64, fromEnd bool) error {
	indexes, err := r.indexes()
	if err != nil {
		return err
	}
	if len(indexes) == 0 {
		return fmt.Errorf("log %s: %w", r.name(0), fs.ErrNotExist)
	}
	if fromEnd {
		slices.Reverse(indexes)
	}
	distance = max(distance, 0)
	for _, index := range indexes {
		file, size, err := r.open(index, os.O_RDONLY)
		if err == nil {
			_ = file.Close()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		r.index, r.offset = index, min(distance, size)
		if fromEnd {
			r.offset = size - r.offset
		}
		if distance -= size; distance <= 0 {
			break
		}
	}
	return nil
}

// catchUp lists the files before it reads them, so each but the last is known to be complete.
func (r *reader) catchUp(ctx context.Context) error {
	indexes, err := r.indexes()
	if err != nil {
		return err
	}
	for _, index := range indexes {
		if index < r.index {
			continue
		}
		if index > r.index {
			r.index, r.offset = index, 0
		}
		if err := r.readFile(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) readFile(ctx context.Context) error {
	file, _, err := r.open(r.index, os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // rotated away
	} else if err != nil {
		return err
	}
	defer file.Close()
	for ctx.Err() == nil {
		n, err := file.ReadAt(r.buffer, r.offset)
		if n > 0 {
			r.offset += int64(n)
			if err := r.emit(Chunk{File: file.Name(), Offset: r.offset, Data: r.buffer[:n]}); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}
