package supervisor

import (
	"errors"
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// A tree, in this package, is a file that holds a mount not yet attached anywhere.

func (b Bind) tree() (int, error) {
	flags := uint(unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC)
	tree, err := -1, error(unix.EINVAL)
	if !b.Recursive {
		tree, err = unix.OpenTree(unix.AT_FDCWD, b.Source, flags)
	}
	// A user namespace may not look under the mounts that it inherited.
	if errors.Is(err, unix.EINVAL) {
		tree, err = unix.OpenTree(unix.AT_FDCWD, b.Source, flags|unix.AT_RECURSIVE)
	}
	if err == nil {
		err = restrict(tree, mountFlags(b.ReadOnly, b.Devices), unix.MS_PRIVATE)
	}
	if err != nil {
		return -1, fmt.Errorf("bind %s: %w", b.Source, err)
	}
	return tree, nil
}

// mountFlags returns the MOUNT_ATTR flags of a mount that a task sees.
func mountFlags(readOnly, devices bool) uint64 {
	flags := uint64(unix.MOUNT_ATTR_NOSUID)
	if readOnly {
		flags |= unix.MOUNT_ATTR_RDONLY
	}
	if !devices {
		flags |= unix.MOUNT_ATTR_NODEV
	}
	return flags
}

// restrict only ever adds flags.
func restrict(tree int, flags, propagation uint64) error {
	return unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: flags, Propagation: propagation})
}

// newFileSystem returns a tree. The options are pairs of key and value.
func newFileSystem(kind string, attributes int, options ...string) (int, error) {
	config, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, fmt.Errorf("mount %s: %w", kind, err)
	}
	defer unix.Close(config) //nolint:errcheck // nothing was written
	for i := 0; i < len(options); i += 2 {
		err = errors.Join(err, unix.FsconfigSetString(config, options[i], options[i+1]))
	}
	tree := -1
	if err = errors.Join(err, unix.FsconfigCreate(config)); err == nil {
		tree, err = unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, attributes|unix.MOUNT_ATTR_NOSUID)
	}
	if err != nil {
		return -1, fmt.Errorf("mount %s: %w", kind, err)
	}
	return tree, nil
}

// attach mounts a tree at a path in the sandbox, which this process has entered.
func attach(tree int, target string) error {
	var stat unix.Stat_t
	if err := unix.Fstat(tree, &stat); err != nil {
		return err
	}
	point, err := mountPoint(target, stat.Mode&unix.S_IFMT == unix.S_IFDIR)
	if errors.Is(err, unix.EROFS) {
		return fmt.Errorf("mount at %s: it does not exist, and its folder is read-only", target)
	}
	if err == nil {
		defer unix.Close(point) //nolint:errcheck // nothing was written
		err = unix.MoveMount(tree, "", point, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
	}
	if err != nil {
		return fmt.Errorf("mount at %s: %w", target, err)
	}
	return nil
}

// mountPoint opens an absolute path, making it and its parents if need be.
func mountPoint(target string, isDir bool) (int, error) {
	point, err := resolve(target)
	if !errors.Is(err, unix.ENOENT) || target == "/" {
		return point, err
	}
	parent, err := mountPoint(path.Dir(target), true)
	if err != nil {
		return -1, err
	}
	defer unix.Close(parent) //nolint:errcheck // nothing was written
	if isDir {
		err = unix.Mkdirat(parent, path.Base(target), 0o755)
	} else {
		err = unix.Mknodat(parent, path.Base(target), unix.S_IFREG|0o644, 0)
	}
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return -1, err
	}
	return resolve(target)
}

// makeRoom lets a mount point be made inside a read-only bind. It covers the last
// folder of the path that exists with a writable one that shows the same entries.
func makeRoom(target string) error {
	dir := target
	fd, err := resolve(dir)
	for errors.Is(err, unix.ENOENT) && dir != "/" {
		dir = path.Dir(dir)
		fd, err = resolve(dir)
	}
	if err != nil {
		return nil // attach says what is wrong, if it still is by then
	}
	defer unix.Close(fd) //nolint:errcheck // nothing was written
	var stat unix.Statfs_t
	if err := unix.Fstatfs(fd, &stat); err != nil || dir == target || stat.Flags&unix.ST_RDONLY == 0 {
		return err
	}
	entries, err := os.ReadDir(fdPath(fd))
	if err != nil {
		return err
	}
	cover, err := newFileSystem("tmpfs", unix.MOUNT_ATTR_NODEV, "mode", "755")
	if err == nil {
		err = attachAndClose(cover, dir)
	}
	for _, entry := range entries {
		if err == nil {
			err = mirror(entry, fdPath(fd)+"/"+entry.Name(), dir+"/"+entry.Name())
		}
	}
	return err
}

func mirror(entry os.DirEntry, source, target string) error {
	if entry.Type() == os.ModeSymlink {
		link, err := os.Readlink(source)
		if err != nil {
			return err
		}
		return os.Symlink(link, target)
	}
	tree, err := Bind{Source: source, ReadOnly: true, Recursive: true, Devices: true}.tree()
	if err != nil {
		return err
	}
	return attachAndClose(tree, target)
}

func attachAndClose(tree int, target string) error {
	return errors.Join(attach(tree, target), unix.Close(tree))
}

// confine trades an open folder for one whose ".." is itself.
func confine(dir *os.File) (*os.File, error) {
	defer dir.Close()
	tree, err := Bind{Source: fdPath(int(dir.Fd()))}.tree()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir.Name(), err)
	}
	// The tree stays open: closing it would only cost time.
	return os.Open(fdPath(tree))
}
