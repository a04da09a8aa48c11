//go:build linux

package local

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// copyData copies a directory or an image to a new path, durably.
func copyData(from, to string, kind Kind) error {
	if kind == KindImage {
		image, err := os.Open(from)
		if err != nil {
			return err
		}
		defer image.Close()
		return copyFile(image, to)
	}
	// A task may be changing the tree, and must not lure the copy out of it.
	root, err := os.OpenRoot(from)
	if err != nil {
		return err
	}
	defer root.Close()
	tree := treeCopy{from: root, to: to, links: map[uint64]string{}}
	return tree.copy(".")
}

type treeCopy struct {
	from  *os.Root
	to    string
	links map[uint64]string // the first copy of each inode that has several names
}

// copy keeps owners, modes, modification times, links and holes. It leaves out
// sockets, pipes, devices, and whatever is deleted while it runs.
func (t treeCopy) copy(name string) error {
	info, err := t.from.Lstat(name)
	if err != nil && name != "." {
		return ignoreAbsent(err)
	} else if err != nil {
		return err
	}
	to, stat := filepath.Join(t.to, name), info.Sys().(*syscall.Stat_t)
	switch info.Mode().Type() {
	case fs.ModeSymlink:
		target, err := t.from.Readlink(name)
		if err != nil {
			return ignoreAbsent(err)
		}
		return cmp.Or(os.Symlink(target, to), keepOwner(to, stat))
	case fs.ModeDir, 0:
	default:
		return nil
	}
	if first, ok := t.links[stat.Ino]; ok {
		return os.Link(first, to)
	}

	file, err := t.from.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return ignoreAbsent(err)
	}
	defer file.Close()
	if info.IsDir() {
		err = t.copyDir(file, name)
	} else if err = copyFile(file, to); stat.Nlink > 1 {
		t.links[stat.Ino] = to
	}
	if err != nil {
		return err
	}
	return cmp.Or(keepOwner(to, stat), os.Chmod(to, info.Mode()), os.Chtimes(to, info.ModTime(), info.ModTime()))
}

func (t treeCopy) copyDir(dir *os.File, name string) error {
	children, err := dir.Readdirnames(0)
	if err := cmp.Or(ignoreAbsent(err), os.Mkdir(filepath.Join(t.to, name), 0o700)); err != nil {
		return err
	}
	for _, child := range children {
		if err := t.copy(filepath.Join(name, child)); err != nil {
			return err
		}
	}
	return syncPath(filepath.Join(t.to, name))
}

func keepOwner(path string, original *syscall.Stat_t) error {
	err := os.Lchown(path, int(original.Uid), int(original.Gid))
	if errors.Is(err, unix.EINVAL) { // a user namespace has no such user
		return nil
	}
	return err
}

func copyFile(from *os.File, path string) error {
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer to.Close()
	if unix.IoctlFileClone(int(to.Fd()), int(from.Fd())) != nil {
		if err := copySparse(from, to); err != nil {
			return fmt.Errorf("copy %s: %w", from.Name(), err)
		}
	}
	return to.Sync()
}

func copySparse(from, to *os.File) error {
	size, err := from.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	for end := int64(0); end < size; {
		start, err := from.Seek(end, unix.SEEK_DATA)
		if err == nil {
			end, err = from.Seek(start, unix.SEEK_HOLE)
		}
		if errors.Is(err, unix.ENXIO) { // only a hole is left
			break
		} else if err != nil {
			return err
		}
		if _, err := io.Copy(io.NewOffsetWriter(to, start), io.NewSectionReader(from, start, end-start)); err != nil {
			return err
		}
	}
	return to.Truncate(size)
}
