package stickydisk

import (
	"bufio"
	"context"
	"io"
	"path/filepath"
	"slices"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const frameSize = 128 << 10

// Send streams an ephemeral disk, once the allocations that may hold it have ended.
func Send(ctx context.Context, node Node, request *wire.SendDiskRequest, emit func(*wire.DiskFrame) error) error {
	folders, err := allocdir.DataFolders(request.Tasks)
	if err != nil {
		return final(err)
	}
	return node.WithEnded(ctx, request.Heir, request.Allocs, func(dirs []allocdir.Dir) error {
		found, err := locate(dirs, folders)
		if errs.ClassOf(err) == errs.Final {
			return unreadable(err)
		}
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return emit(&wire.DiskFrame{Missing: noFolders})
		}
		heir := heirName(request.Heir, request.HeirNode)
		if others := otherCopies(dirs, heir); len(others) > 0 {
			if err := emit(&wire.DiskFrame{OtherCopies: others}); err != nil {
				return err
			}
		}
		frames := &frameWriter{ctx: ctx, emit: emit}
		buffer := bufio.NewWriterSize(frames, frameSize)
		if err := pack(buffer, found); err != nil && frames.err == nil {
			return unreadable(err)
		}
		if frames.err == nil {
			noteCopy(found[0].dir, heir)
		}
		return buffer.Flush() // it repeats the stream's error
	})
}

// unreadable names the ways out, as every replacement will meet the same fault, and a drain waits for them.
func unreadable(err error) error {
	return errs.Errorf(errs.Final, "its node cannot read it: %v; mend or remove that file, or run the job once with sticky in place of migrate to start empty", err)
}

// frameWriter keeps its error, by which a broken stream is told from a file that cannot be read.
type frameWriter struct {
	ctx  context.Context
	emit func(*wire.DiskFrame) error
	err  error
}

func (w *frameWriter) Write(data []byte) (int, error) {
	for part := range slices.Chunk(data, frameSize) {
		if w.err = w.ctx.Err(); w.err == nil {
			w.err = w.emit(&wire.DiskFrame{Data: part})
		}
		if w.err != nil {
			return 0, w.err
		}
	}
	return len(data), nil
}

func (t *takeover) incoming() string { return filepath.Join(t.work, "incoming") }

func (t *takeover) removeIncoming() {
	if err := allocdir.Remove(t.incoming()); err != nil {
		t.alloc.Logger().Warn("cannot remove an unfinished copy of an ephemeral disk", "error", err)
	}
}

// copy takes the folders from another node: all of them, or none.
func (t *takeover) copy(ctx context.Context, id structs.AllocID, folders []string) (missing string, err error) {
	defer t.removeIncoming()
	// An earlier agent may have been stopped with a part of the folders moved in.
	for _, folder := range folders {
		if err := allocdir.Remove(filepath.Join(string(t.alloc.Dir()), folder)); err != nil {
			return "", final(err)
		}
	}
	if err := allocdir.Remove(t.incoming()); err != nil {
		return "", final(err)
	}
	if missing, err = t.receive(ctx, id, folders); missing != "" || err != nil {
		return missing, err
	}
	found, err := locate([]allocdir.Dir{allocdir.Dir(t.incoming())}, folders)
	if err != nil {
		return "", err
	}
	return "", t.moveIn(found)
}

func (t *takeover) receive(ctx context.Context, id structs.AllocID, folders []string) (missing string, err error) {
	reader, writer := io.Pipe()
	unpacked := make(chan error, 1)
	go func() {
		err := unpack(reader, t.incoming(), folders)
		if err == nil {
			_, err = io.Copy(io.Discard, reader)
		}
		reader.CloseWithError(err)
		unpacked <- err
	}()
	err = t.node.Fetch(ctx, id, func(frame *wire.DiskFrame) error {
		if len(frame.OtherCopies) > 0 {
			t.otherCopies = frame.OtherCopies
			return nil
		}
		if missing = frame.Missing; missing != "" {
			return nil
		}
		_, err := writer.Write(frame.Data)
		return final(err)
	})
	writer.CloseWithError(err)
	if unpackErr := <-unpacked; err == nil && missing == "" {
		err = final(unpackErr)
	}
	return missing, err
}
