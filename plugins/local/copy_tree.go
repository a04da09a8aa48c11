//go:build linux

package local

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A treeCopy makes a faithful copy of a directory, or fails. It leaves out only
// what is deleted while it runs.
//
// It goes from descriptor to descriptor, so a task that changes the tree cannot
// lure it outside, and no path is too long for it.
type treeCopy struct {
	parent *os.Root           // of the copy; the paths here start from it
	linked map[inodeID]string // the first copy of each inode that has several names
	sealed map[string]inodeFlags
	xattrs xattrCopier
	// draft, if set, is the folder of one to take files from. Syncing is then left to the caller.
	draft string
}

// inodeID has the time of birth, since a task may free a number and use it again.
type inodeID struct {
	major, minor uint32
	number       uint64
	born         unix.StatxTimestamp
}

func (i *inode) id() inodeID {
	return inodeID{i.stat.Dev_major, i.stat.Dev_minor, i.stat.Ino, i.stat.Btime}
}

func copyTree(from, to string) error { return new(treeCopy).run(from, to) }

func (t *treeCopy) run(from, to string) error {
	original, err := openInode(unix.AT_FDCWD, from+"/.") // the root alone may be a link
	if err != nil {
		return fmt.Errorf("copy %s: %w", from, err)
	}
	defer original.Close()
	parent, err := os.OpenRoot(filepath.Dir(to))
	if err != nil {
		return err
	}
	defer parent.Close()
	into, err := parent.Open(".")
	if err != nil {
		return err
	}
	defer into.Close()

	t.parent, t.linked, t.sealed = parent, map[inodeID]string{}, map[string]inodeFlags{}
	if err := t.copy(original, int(into.Fd()), filepath.Base(to)); err != nil {
		return err
	}
	// These flags come last, as they forbid further links and changes.
	for path, flags := range t.sealed {
		if err := setFlagsAt(parent, path, flags); err != nil {
			return copyFailed(path, err)
		}
	}
	return nil
}

type copyError struct {
	path  string
	cause error
}

func (e *copyError) Error() string { return fmt.Sprintf("cannot copy %q: %v", e.path, e.cause) }
func (e *copyError) Unwrap() error { return e.cause }

// copyFailed names the file that failed, and not each folder above it too.
func copyFailed(path string, err error) error {
	if _, named := errors.AsType[*copyError](err); named || err == nil {
		return err
	}
	return &copyError{path, err}
}

// copy makes the last element of path in the directory dir.
func (t *treeCopy) copy(from *inode, dir int, path string) (err error) {
	defer func() { err = copyFailed(path, err) }()
	if from.kind() != unix.S_IFDIR && from.stat.Nlink > 1 {
		id := from.id()
		if first, ok := t.linked[id]; ok {
			return t.parent.Link(first, path)
		}
		t.linked[id] = path
	}
	name := filepath.Base(path)
	if !t.takeDraft(from, dir, name) {
		if err := makeLike(from, dir, name); err != nil {
			return fmt.Errorf("make it: %w", err)
		}
	}
	to, err := openInode(dir, name)
	if err != nil {
		return err
	}
	defer to.Close()
	if from.kind() != unix.S_IFDIR && from.kind() != unix.S_IFREG {
		return t.copyMetadata(from, to)
	}
	return t.fill(from, to, path)
}

// makeLike makes an inode of the same kind, with nothing in it.
func makeLike(from *inode, dir int, name string) error {
	switch from.kind() {
	case unix.S_IFDIR:
		return unix.Mkdirat(dir, name, 0o700)
	case unix.S_IFLNK:
		target := make([]byte, unix.PathMax)
		size, err := unix.Readlinkat(int(from.Fd()), "", target)
		if err != nil {
			return err
		}
		return unix.Symlinkat(string(target[:size]), dir, name)
	}
	return unix.Mknodat(dir, name, from.kind()|0o600, int(unix.Mkdev(from.stat.Rdev_major, from.stat.Rdev_minor)))
}

// fill completes the copy of a directory or a regular file, and syncs it.
func (t *treeCopy) fill(from, to *inode, path string) error {
	reader, err := from.open(os.O_RDONLY)
	if err != nil {
		return err
	}
	defer reader.Close()
	access := os.O_RDWR
	if from.kind() == unix.S_IFDIR {
		access = os.O_RDONLY
	}
	writer, err := to.open(access)
	if err != nil {
		return err
	}
	defer writer.Close()

	flags, err := flagsOf(reader)
	if err != nil {
		return err
	}
	if flags&sealingFlags != 0 {
		t.sealed[path] = flags
	}
	if err := setFlags(writer, flags&^sealingFlags); err != nil { // some take effect only on an empty file
		return err
	}
	if from.kind() == unix.S_IFDIR {
		err = t.copyChildren(reader, to, path)
	} else {
		err = finishFile(from, to, reader, writer)
	}
	if err != nil {
		return err
	}
	if err := t.copyMetadata(from, to); err != nil || t.draft != "" {
		return err
	}
	return writer.Sync()
}

func (t *treeCopy) copyChildren(from *os.File, to *inode, path string) error {
	// A directory gets its own ACLs after its children, so that they inherit none.
	if err := dropACLs(to.path()); err != nil {
		return err
	}
	return eachChild(from, path, func(child *inode, path string) error { return t.copy(child, int(to.Fd()), path) })
}

// eachChild visits what is in the directory at path, but for what is deleted meanwhile.
func eachChild(from *os.File, path string, visit func(child *inode, path string) error) error {
	names, err := from.Readdirnames(0)
	if ignoreAbsent(err) != nil {
		return err
	}
	for _, name := range names {
		child, err := openInode(int(from.Fd()), name)
		if errors.Is(err, unix.ENOENT) {
			continue
		} else if err != nil {
			return copyFailed(filepath.Join(path, name), err)
		}
		if err := cmp.Or(visit(child, filepath.Join(path, name)), child.Close()); err != nil {
			return copyFailed(filepath.Join(path, name), err)
		}
	}
	return nil
}

// copyMetadata sets the owner first, since that clears capabilities and the
// set-ID bits, and the mode after the ACL, which changes it.
func (t *treeCopy) copyMetadata(from, to *inode) error {
	want := from.stat
	if err := unix.Fchownat(int(to.Fd()), "", int(want.Uid), int(want.Gid), unix.AT_EMPTY_PATH); err != nil {
		return fmt.Errorf("give it the owner %d:%d: %w", want.Uid, want.Gid, err)
	}
	if err := t.xattrs.copy(from.path(), to.path()); err != nil {
		return err
	}
	if from.kind() != unix.S_IFLNK {
		if err := unix.Chmod(to.path(), uint32(want.Mode)&^unix.S_IFMT); err != nil {
			return fmt.Errorf("give it the mode %o: %w", want.Mode&^unix.S_IFMT, err)
		}
	}
	if err := to.setTimes(want.Atime, want.Mtime); err != nil {
		return fmt.Errorf("give it its times: %w", err)
	}
	if err := to.refresh(); err != nil {
		return err
	}
	return checkKept(want, to.stat)
}

// checkKept exists because some file systems accept a change and ignore it.
func checkKept(want, got unix.Statx_t) error {
	switch {
	case got.Uid != want.Uid || got.Gid != want.Gid:
		return fmt.Errorf("the file system turns its owner %d:%d into %d:%d", want.Uid, want.Gid, got.Uid, got.Gid)
	case got.Mode != want.Mode:
		return fmt.Errorf("the file system turns its mode %o into %o", want.Mode&^unix.S_IFMT, got.Mode&^unix.S_IFMT)
	case got.Mtime != want.Mtime:
		return errors.New("the file system cannot hold its modification time")
	}
	return nil
}
