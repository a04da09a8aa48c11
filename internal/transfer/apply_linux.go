package transfer

import (
	"context"
	"errors"
	"os"
	"path"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A plan is what is left of a round once its changes have been taken.
type plan struct {
	// frame is the last that listed them.
	frame
	// compared have a copy to be brought up to date, and missing are for rsync to make.
	compared, missing []*change
}

// takeChanges renames and patches the copies that the sender says to, and removes those that are of no use.
func (t *target) takeChanges(ctx context.Context, last bool) (p plan, err error) {
	c, err := ask(ctx, t.Socket, request{Volume: t.index, Step: stepChanges, Last: last})
	if err != nil {
		return p, err
	}
	defer c.close()
	var patched *openCopy
	defer func() { patched.abandon() }()
	for g := t.meter.Add(0); !p.Done && err == nil; {
		switch p.frame, err = c.next(); {
		case err != nil:
		case p.Done || p.Change != nil:
			if err, patched = patched.finish(), nil; err == nil && !p.Done {
				patched, err = t.takeChange(p.Change, &p)
			}
		case patched != nil:
			g.Done.Add(int64(len(p.Data)))
			err = patched.write(p.frame)
		}
	}
	return p, err
}

// takeChange returns the copy if it is to be patched, and else adds the change to the plan.
func (t *target) takeChange(c *change, p *plan) (*openCopy, error) {
	switch c.Kind {
	case changeGone:
		if t.obstacle(path.Dir(c.Path)) == "" {
			_ = t.root.Remove(c.Path) // else rsync does
		}
		return nil, nil
	case changeFolder:
		return nil, t.makeWay(c.Path)
	}
	if err := t.makeWay(path.Dir(c.Path)); err != nil {
		return nil, err
	}
	if c.Kind == changeLink {
		return nil, t.link(c)
	}
	if c.Was != "" && (t.obstacle(path.Dir(c.Was)) != "" || t.root.Rename(c.Was, c.Path) != nil) {
		c.Patched = false
	}
	info, err := t.root.Lstat(c.Path)
	switch {
	case errors.Is(err, unix.EIO):
		return nil, err
	case err != nil:
		p.missing = append(p.missing, c)
		return nil, nil
	case !info.Mode().IsRegular() || info.Sys().(*syscall.Stat_t).Nlink > 1, // its other names may be other files by now
		!c.Patched && t.tooLarge(c.Size):
		p.missing = append(p.missing, c)
		return nil, t.root.RemoveAll(c.Path)
	case !c.Patched || info.Size() != c.OldSize:
		p.compared = append(p.compared, c)
		return nil, nil
	}
	delete(t.sums, c.Path)
	return t.openCopy(c)
}

// obstacle returns the part of a folder's path that is no folder in the copy, if any. A symbolic link there would lead to another file.
func (t *target) obstacle(folder string) string {
	if folder == "." || folder == "/" {
		return ""
	}
	if above := t.obstacle(path.Dir(folder)); above != "" {
		return above
	}
	if info, err := t.root.Lstat(folder); err == nil && !info.IsDir() {
		return folder
	}
	return ""
}

func (t *target) makeWay(folder string) error {
	if name := t.obstacle(folder); name != "" {
		return t.root.Remove(name)
	}
	return nil
}

// link leaves the name to rsync if the file has no copy yet.
func (t *target) link(c *change) error {
	if err := t.root.RemoveAll(c.Path); err != nil {
		return err
	}
	if _, err := t.root.Lstat(c.Was); err != nil {
		return unlessVanished(err)
	}
	if err := t.root.MkdirAll(path.Dir(c.Path), 0o700); err != nil {
		return err
	}
	return t.root.Link(c.Was, c.Path)
}

// An openCopy is a file or the device, as it is being written. The methods take nil for none.
type openCopy struct {
	*os.File
	*change
	// root is nil for a device.
	root *os.Root
}

// openCopy gives a file the size that it is to have.
func (t *target) openCopy(c *change) (*openCopy, error) {
	if t.Device {
		file, err := os.OpenFile(t.Path, os.O_RDWR, 0)
		return &openCopy{file, c, nil}, err
	}
	file, err := t.root.OpenFile(c.Path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	return &openCopy{file, c, t.root}, file.Truncate(c.Size)
}

func (c *openCopy) write(f frame) error {
	if f.Offset < 0 || f.Zeros < 0 || f.Offset+f.Zeros+int64(len(f.Data)) > c.Size {
		return errors.New("the sender writes outside the file")
	}
	if f.Zeros == 0 {
		_, err := c.WriteAt(f.Data, f.Offset)
		return err
	}
	if unix.Fallocate(int(c.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, f.Offset, f.Zeros) == nil {
		return nil
	}
	zeros := make([]byte, min(f.Zeros, chunkSize))
	for at, end := f.Offset, f.Offset+f.Zeros; at < end; at += chunkSize {
		if _, err := c.WriteAt(zeros[:min(end-at, chunkSize)], at); err != nil {
			return err
		}
	}
	return nil
}

// finish gives a file its time, by which rsync leaves its contents alone.
func (c *openCopy) finish() error {
	if c == nil {
		return nil
	}
	if err := c.Close(); err != nil || c.root == nil {
		return err
	}
	return c.root.Chtimes(c.Path, time.Time{}, c.Modified)
}

func (c *openCopy) abandon() {
	if c != nil {
		_ = c.Close() // the next round goes over it again
	}
}
