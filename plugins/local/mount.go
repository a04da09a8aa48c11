//go:build linux

package local

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// bind sets the flags before the mount appears. A remount would leave a writable
// moment, and would not reach the copies in other mount namespaces.
func bind(from, to string, attr unix.MountAttr) error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, from, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if errors.Is(err, unix.EPERM) {
		return refuse("the plugin may not mount: it needs root, or a user namespace of its own")
	} else if err != nil {
		return fmt.Errorf("bind %s: %w", from, err)
	}
	defer os.NewFile(uintptr(tree), from).Close()
	if attr != (unix.MountAttr{}) {
		err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &attr)
		if errors.Is(err, unix.EPERM) && attr.Attr_clr != 0 {
			// A user namespace may not change how access times are kept, which harms no one.
			attr = unix.MountAttr{Attr_set: attr.Attr_set &^ (unix.MOUNT_ATTR__ATIME | unix.MOUNT_ATTR_NODIRATIME)}
			err = unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &attr)
		}
		if err != nil {
			return fmt.Errorf("set the flags of %s: %w", to, err)
		}
	}
	return os.NewSyscallError("mount "+to, unix.MoveMount(tree, "", unix.AT_FDCWD, to, unix.MOVE_MOUNT_F_EMPTY_PATH))
}

func isMounted(path string) (bool, error) {
	mounted, err := mountinfo.Mounted(path)
	return mounted, ignoreAbsent(err)
}

// unmount is never lazy: its success must mean that the path is not in use.
func unmount(path string) error {
	for {
		if mounted, err := isMounted(path); err != nil || !mounted {
			return err
		}
		if err := unix.Unmount(path, unix.UMOUNT_NOFOLLOW); err != nil {
			return &os.PathError{Op: "unmount", Path: path, Err: err}
		}
	}
}

// checkMounted fails with NotFound unless path is a mount of the volume.
func (p *plugin) checkMounted(v *volume, path string) error {
	notHere := status.Errorf(codes.NotFound, "volume %s is not mounted at %s", v.ID, path)
	var at, own unix.Stat_t
	if mounted, _ := isMounted(path); !mounted || unix.Stat(path, &at) != nil {
		return notHere
	}
	data := p.volumes.data(v.ID)
	if v.Kind == KindDirectory {
		if unix.Stat(data, &own) == nil && own.Dev == at.Dev && own.Ino == at.Ino {
			return nil
		}
		return notHere
	}
	err := eachLoop(data, func(device *loop) error {
		if unix.Stat(device.Name(), &own) == nil && (own.Rdev == at.Dev || own.Rdev == at.Rdev) {
			notHere = nil
		}
		return nil
	})
	return cmp.Or(err, notHere)
}

// alreadyMounted fails if something other than the volume is mounted at path.
func (p *plugin) alreadyMounted(v *volume, path string) (bool, error) {
	mounted, err := isMounted(path)
	if !mounted || err != nil {
		return false, err
	}
	if err = p.checkMounted(v, path); isNotFound(err) {
		err = status.Errorf(codes.AlreadyExists, "something other than volume %s is mounted at %s", v.ID, path)
	}
	return true, err
}
