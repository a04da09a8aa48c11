package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/client/mounts/policy"
)

// ask never writes, so a file system that is frozen or full answers as any other.
func ask(path string, mount *mountinfo.Info) error {
	if mount == nil && !isLinkOrDevice(path) {
		return policy.ErrNotMounted
	}
	// This reaches the server of a FUSE or network file system, for which a cache may answer stat.
	if err := unix.Statfs(path, new(unix.Statfs_t)); mount == nil && errors.Is(err, unix.ENOENT) {
		return policy.ErrNotMounted
	} else if err != nil {
		return err
	}
	// XFS that has shut down fails here.
	var stat unix.Stat_t
	switch err := unix.Stat(path, &stat); {
	case err != nil:
		return err
	case stat.Mode&unix.S_IFMT == unix.S_IFBLK:
		return askDevice(stat.Rdev, mount)
	case mount != nil && mount.FSType == "ext4":
		// And ext4 only here.
		if _, err := unix.Getxattr(path, "user.pannier", nil); errors.Is(err, unix.EIO) {
			return err
		}
	}
	return nil
}

// askDevice does not open the device, which would set off udev and could get in the task's way.
func askDevice(device uint64, mount *mountinfo.Info) error {
	// Its number may have gone to another disk since.
	if mount != nil && mount.FSType == "devtmpfs" && strings.HasSuffix(mount.Root, "//deleted") {
		return policy.ErrNoDevice
	}
	const devices = "/sys/dev/block"
	if _, err := os.Stat(devices); err != nil {
		return nil // then there is no telling
	}
	size, err := os.ReadFile(fmt.Sprintf("%s/%d:%d/size", devices, unix.Major(device), unix.Minor(device)))
	if errors.Is(err, fs.ErrNotExist) || string(size) == "0\n" {
		return policy.ErrNoDevice
	}
	return nil
}
