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
		err = restrict(tree, b.ReadOnly, unix.MS_PRIVATE)
	}
	if err != nil {
		return -1, fmt.Errorf("bind %s: %w", b.Source, err)
	}
	return tree, nil
}

func restrict(tree int, readOnly bool, propagation uint64) error {
	attr := unix.MountAttr{Propagation: propagation}
	if readOnly {
		attr.Attr_set = unix.MOUNT_ATTR_RDONLY
	}
	return unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr)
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
		return fmt.Errorf("mount at %s: it does not exist, and chroot_env or a volume makes its folder read-only", target)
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
