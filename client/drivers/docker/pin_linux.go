package docker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/drivers/internal/supervised"
)

// A pin is a mount in the task's state folder, where no task can reach, that the daemon is given in place
// of a bind's source. The daemon takes only paths, and no flags such as nodev.
const (
	pinPrefix = "pin-"
	// linkPrefix starts the name of a link that leads to a pin at first, and later to its source.
	linkPrefix = "link-"
)

// pinPart returns the bind with its sub-path pinned. A task could swap a link into the original between our look and the daemon's.
func (p *plan) pinPart(b bind, point string) (bind, error) {
	pinned, err := p.pin(b, point)
	if errors.Is(err, unix.EPERM) {
		return b, fmt.Errorf("only an agent that runs as root can mount part of a folder safely: %w", err)
	} else if err != nil {
		return b, err
	}
	return pinned, p.Daemon.checkSees(point)
}

// pinWhole returns the bind as it was if the agent cannot make a mount that the daemon is known to see.
func (w *supervisedContainer) pinWhole(b bind, point string) (bind, error) {
	if b.Create {
		if err := os.MkdirAll(b.Source, 0o755); err != nil && !errors.Is(err, unix.ENOTDIR) { // or it is a file
			return b, err
		}
	}
	pinned, err := w.pin(b, point)
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) {
		return b, nil
	} else if err != nil {
		return b, err
	}
	if seen, _ := w.Daemon.sees(point); !seen {
		return b, unpin(point)
	}
	pinned.Source = linkTo(point)
	w.wholePins[point] = b.Source
	return pinned, os.Symlink(point, pinned.Source)
}

func linkTo(point string) string {
	return filepath.Join(filepath.Dir(point), linkPrefix+filepath.Base(point))
}

// dropWholePins is for when the container has its own copies. Whoever deleted the agent's folder would
// empty a host volume through its pin. The links stay good, for docker cp.
func (w *supervisedContainer) dropWholePins() (err error) {
	for point, source := range w.wholePins {
		err = errors.Join(err, os.Remove(linkTo(point)), os.Symlink(source, linkTo(point)), unpin(point))
	}
	return err
}

func (p *plan) pin(b bind, point string) (bind, error) {
	tree, err := supervised.CloneTree(b.Source, b.SubPath, b.Create)
	if err != nil {
		return b, fmt.Errorf("mount at %s: %w", b.Target, err)
	}
	defer tree.Close()
	if b.Restricted {
		// A label cannot be written through a read-only mount.
		b.pinnedReadOnly, err = restrict(tree, b.ReadOnly && b.Label == "")
		b.pinnedReadOnly = b.pinnedReadOnly && p.PinsReadOnly
	}
	if err == nil {
		err = attach(tree, point)
	}
	if err != nil {
		return b, fmt.Errorf("mount at %s: %w", b.Target, err)
	}
	b.Source = point
	return b, nil
}

// restrict does nothing before Linux 5.12.
func restrict(tree *os.File, readOnly bool) (madeReadOnly bool, err error) {
	attr := unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_NOSUID}
	if readOnly {
		attr.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if err = unix.MountSetattr(int(tree.Fd()), "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &attr); errors.Is(err, unix.ENOSYS) {
		return false, nil
	}
	return readOnly, err
}

func attach(tree *os.File, point string) error {
	info, err := tree.Stat()
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.Mkdir(point, 0o700)
	} else {
		err = os.WriteFile(point, nil, 0o600)
	}
	if err != nil {
		return err
	}
	return unix.MoveMount(int(tree.Fd()), "", unix.AT_FDCWD, point, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

func unpinAll(stateDir string) (err error) {
	entries, _ := os.ReadDir(stateDir) // no folder, no pins
	for _, entry := range entries {
		switch path := filepath.Join(stateDir, entry.Name()); {
		case strings.HasPrefix(entry.Name(), pinPrefix):
			err = errors.Join(err, unpin(path))
		case strings.HasPrefix(entry.Name(), linkPrefix):
			err = errors.Join(err, removeIfThere(path))
		}
	}
	return err
}

func unpin(point string) error {
	// Made private first, or the mounts inside it would go from the volume too.
	// Both fail if it is not mounted, and the removal fails if it still is.
	_ = unix.Mount("", point, "", unix.MS_REC|unix.MS_PRIVATE, "")
	_ = unix.Unmount(point, unix.MNT_DETACH)
	return removeIfThere(point)
}

func removeIfThere(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
