package allocfs

import (
	"context"
	"errors"
	"io"
	"math"
	"os"
	"time"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	chunkSize      = 64 << 10
	followInterval = 100 * time.Millisecond

	// These are spelt as Nomad spells them.
	eventTruncated = "file truncated"
	eventDeleted   = "file deleted"
)

// Read passes a regular file to emit, after one empty frame. A frame's data is valid only until emit returns.
// Unless the file is followed, Read stops at the end that it had when it was opened.
func (f *FS) Read(ctx context.Context, request *wire.ReadFileRequest, emit func(*wire.LogFrame) error) error {
	name := request.File.Path
	found, err := f.find(name)
	if err != nil {
		return err
	}
	defer found.close()
	if !found.info.Mode().IsRegular() {
		return errs.Errorf(errs.Invalid, "%.200q is not a regular file", name)
	}
	file, err := found.open()
	if err != nil {
		return explain(name, err)
	}
	defer file.Close()

	size := found.info.Size()
	r := &reader{name: name, file: file, emit: emit, buffer: make([]byte, chunkSize), offset: min(max(request.Offset, 0), size), left: math.MaxInt64}
	if request.FromEnd {
		r.offset = size - r.offset
	}
	if request.Limit > 0 {
		r.left = request.Limit
	}
	if err := emit(&wire.LogFrame{}); err != nil {
		return err
	}
	if request.Follow {
		return f.follow(ctx, r)
	}
	return r.readTo(ctx, size)
}

type reader struct {
	name         string
	file         *os.File
	emit         func(*wire.LogFrame) error
	buffer       []byte
	offset, left int64
}

func (r *reader) readTo(ctx context.Context, end int64) error {
	for r.offset < end && r.left > 0 && ctx.Err() == nil {
		n, err := r.file.ReadAt(r.buffer[:min(chunkSize, end-r.offset, r.left)], r.offset)
		if n == 0 {
			if errors.Is(err, io.EOF) {
				return nil
			}
			return explain(r.name, err)
		}
		r.offset, r.left = r.offset+int64(n), r.left-int64(n)
		if err := r.emit(&wire.LogFrame{Data: r.buffer[:n], File: r.name, Offset: r.offset}); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// follow looks the path up again before each read, since the task may have moved the file among its secrets.
func (f *FS) follow(ctx context.Context, r *reader) error {
	for {
		info, err := r.file.Stat()
		if err != nil {
			return explain(r.name, err)
		}
		switch same, err := f.leadsTo(r.name, info); {
		case err != nil:
			return err
		case !same:
			return r.emit(&wire.LogFrame{File: r.name, Offset: r.offset, FileEvent: eventDeleted})
		case info.Size() < r.offset:
			r.offset = 0
			if err := r.emit(&wire.LogFrame{File: r.name, FileEvent: eventTruncated}); err != nil {
				return err
			}
		}
		if err := r.readTo(ctx, info.Size()); err != nil || r.left == 0 {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(followInterval):
		}
	}
}

func (f *FS) leadsTo(name string, file os.FileInfo) (bool, error) {
	found, err := f.find(name)
	if errs.ClassOf(err) == errs.NotFound {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer found.close()
	return os.SameFile(found.info, file), nil
}
