package allocdir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// filesPerMB bounds the memory that empty files take, which a tmpfs does not count towards its size.
const filesPerMB = 256

func mountSecrets(path string, sizeMB int64) error {
	mount := func(options string) error {
		return unix.Mount(secretsSource, path, "tmpfs", unix.MS_NODEV|unix.MS_NOSUID, options)
	}
	options := fmt.Sprintf("mode=700,size=%dm,nr_inodes=%d", sizeMB, sizeMB*filesPerMB)
	err := mount(options + ",noswap")
	if errors.Is(err, unix.EINVAL) { // before Linux 6.4, or in a user namespace
		err = mount(options)
	}
	return err
}

// secretsMounted reports whether a tmpfs is at the path. Only mountSecrets puts one there.
func secretsMounted(path string) (bool, error) {
	var own, parent unix.Stat_t
	switch err := errors.Join(unix.Lstat(path, &own), unix.Stat(filepath.Dir(path), &parent)); {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil || own.Dev == parent.Dev || own.Mode&unix.S_IFMT != unix.S_IFDIR:
		return false, err
	}
	var kind unix.Statfs_t
	err := unix.Statfs(path, &kind)
	return err == nil && kind.Type == unix.TMPFS_MAGIC, err
}

// unmountSecrets is lazy, since a shell of the host's in the folder must not keep it there. That would take any mount inside along.
func unmountSecrets(path string) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(path))
	if err != nil {
		return fmt.Errorf("read the mount table: %w", err)
	}
	for _, mount := range mounts {
		if mount.Mountpoint != path || mount.Source != secretsSource {
			return fmt.Errorf("%s is kept, because something is mounted at %s", path, mount.Mountpoint)
		}
	}
	return os.NewSyscallError("umount", unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW))
}

func isOwnFolder(path string) bool {
	var stat unix.Stat_t
	return unix.Lstat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR && int(stat.Uid) == os.Geteuid()
}
