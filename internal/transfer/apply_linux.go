package transfer

import (
	"bufio"
	"context"
	"encoding/gob"
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// takeChanges readies the copy for rsync, which then finds each file either up to date or with the wrong time. It returns the last frame.
func (t *target) takeChanges(ctx context.Context, last bool) (f frame, err error) {
	c, err := ask(ctx, t.Socket, request{Volume: t.index, Step: stepChanges, Last: last})
	if err != nil {
		return f, err
	}
	defer c.close()
	if c.in = gob.NewDecoder(bufio.NewReaderSize(c.conn, chunkSize)); t.Device {
		return c.next()
	}
	root, err := os.OpenRoot(t.Path)
	if err != nil {
		return f, err
	}
	defer root.Close()
	p, g := &patcher{root: root}, t.meter.Add(0)
	defer p.abandon()
	for !f.Done && err == nil {
		switch f, err = c.next(); {
		case err != nil:
		case f.Done:
			err = p.finish()
		case f.Change != nil:
			if err = p.finish(); err == nil {
				err = p.begin(f.Change)
			}
		default:
			g.Done.Add(int64(len(f.Data)))
			err = p.write(f)
		}
	}
	return f, err
}

// A patcher takes one change after another.
type patcher struct {
	root   *os.Root
	change *change
	// file is nil unless the change's parts are being written.
	file *os.File
}

func (p *patcher) begin(c *change) (err error) {
	if p.change = c; c.Was != "" && p.root.Rename(c.Was, c.Path) != nil {
		c.Patched = false
	}
	info, err := p.root.Lstat(c.Path)
	switch {
	case err != nil && !errors.Is(err, unix.EIO), err == nil && !info.Mode().IsRegular():
		return nil // rsync makes it anew
	case err != nil:
		return err
	case info.Sys().(*syscall.Stat_t).Nlink > 1:
		return p.root.Remove(c.Path) // rsync writes in place, and its other names may be other files by now
	}
	if err := p.outdate(); err != nil || !c.Patched || info.Size() != c.OldSize {
		return err
	}
	if p.file, err = p.root.OpenFile(c.Path, os.O_WRONLY, 0); err != nil {
		return err
	}
	return p.file.Truncate(c.Size)
}

// outdate gives the copy a time that no file system rounds to the file's own.
func (p *patcher) outdate() error {
	return p.root.Chtimes(p.change.Path, time.Time{}, time.Unix(p.change.Modified.Unix()^64, 0))
}

func (p *patcher) write(f frame) error {
	switch {
	case p.file == nil:
		return nil
	case f.Zeros == 0:
		_, err := p.file.WriteAt(f.Data, f.Offset)
		return err
	}
	if unix.Fallocate(int(p.file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, f.Offset, f.Zeros) == nil {
		return nil
	}
	p.abandon()
	return p.outdate()
}

func (p *patcher) finish() error {
	if p.file == nil {
		return nil
	}
	err := p.file.Close()
	p.file = nil
	if err != nil {
		return err
	}
	return p.root.Chtimes(p.change.Path, time.Time{}, p.change.Modified)
}

func (p *patcher) abandon() {
	if p.file != nil {
		_ = p.file.Close() // rsync, or the next round, goes over the file
		p.file = nil
	}
}
