package copier

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/internal/restic"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// restoreRoot takes whatever a backup holds beside its volumes, in little room and for as long as the sandbox lasts.
const restoreRoot = "/restore"

// confine has the kernel refuse to follow a link in a volume. The volumes are a tenant's, who may swap a folder for
// a link while root reads it. The repository may be a tenant's too, so a restore can write nowhere else.
func confine(order *structs.CopierOrder) (restic.Places, error) {
	places := restic.Places{Root: "/", Devices: workload.CopierDevices, InUse: order.Shares != ""}
	if order.Kind.Reads() {
		places.Root = restoreRoot
		if err := os.MkdirAll(restoreRoot, 0o700); err != nil {
			return places, err
		}
		if err := unix.Mount("tmpfs", restoreRoot, "tmpfs", unix.MS_NODEV|unix.MS_NOSUID|unix.MS_NOEXEC, "size=1m,nr_inodes=4096"); err != nil {
			return places, os.NewSyscallError("mount", err)
		}
		if err := followNoLinks(restoreRoot); err != nil {
			return places, err
		}
	}
	for _, v := range order.Volumes {
		if v.IsDevice() {
			continue
		}
		path := workload.CopierPath(v)
		if err := followNoLinks(path); err != nil {
			return places, err
		}
		if order.Kind.Reads() {
			if err := move(path, filepath.Join(restoreRoot, path)); err != nil {
				return places, err
			}
		}
	}
	return places, nil
}

func followNoLinks(path string) error {
	attributes := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSYMFOLLOW}
	return os.NewSyscallError("mount_setattr", unix.MountSetattr(unix.AT_FDCWD, path, unix.AT_RECURSIVE, attributes))
}

// move keeps it the one mount, which the supervisor detaches before it says that the task has ended.
func move(from, to string) error {
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	return os.NewSyscallError("move_mount", unix.MoveMount(unix.AT_FDCWD, from, unix.AT_FDCWD, to, 0))
}
