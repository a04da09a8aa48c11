//go:build linux

package local

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

type filesystem string

const (
	ext4 filesystem = "ext4"
	xfs  filesystem = "xfs"
)

func inspectHost() host {
	h := host{loopDevices: haveLoopDevices()}
	for _, fs := range []filesystem{ext4, xfs} {
		if _, err := findProgram("mkfs." + string(fs)); err == nil {
			h.filesystems = append(h.filesystems, fs)
		}
	}
	if !canGrowMountedExt4() {
		slices.Reverse(h.filesystems)
	}
	return h
}

// canGrowMountedExt4 is false in most containers, which lack CAP_SYS_RESOURCE.
func canGrowMountedExt4() bool {
	var sets [2]unix.CapUserData
	err := unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0])
	return err == nil && sets[0].Effective&(1<<unix.CAP_SYS_RESOURCE) != 0
}

func (f filesystem) smallest() int64 {
	if f == xfs {
		return 300 << 20
	}
	return 1 << 20
}

func (f filesystem) format(image string, sector uint32) error {
	flags, forSector := []string{"-q", "-F", "-m", "0"}, fmt.Sprint("-b", sector)
	if f == xfs {
		flags, forSector = []string{"-q"}, fmt.Sprint("-ssize=", sector)
	}
	if sector != 0 {
		flags = append(flags, forSector)
	}
	return run("mkfs."+string(f), append(flags, image)...)
}

// options are those that every mount of the file system needs.
func (f filesystem) options() []string {
	if f == xfs {
		return []string{"nouuid"} // a clone has its original's UUID
	}
	return nil
}

// configure starts a mount, and has the kernel parse its options.
func (f filesystem) configure(options []string) (*os.File, error) {
	fd, err := unix.Fsopen(string(f), unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("fsopen", err)
	}
	config := os.NewFile(uintptr(fd), string(f))
	for _, option := range append(f.options(), options...) {
		if key, value, hasValue := strings.Cut(option, "="); hasValue {
			err = unix.FsconfigSetString(fd, key, strings.Trim(value, `"`))
		} else {
			err = unix.FsconfigSetFlag(fd, key)
		}
		if err != nil {
			return nil, errors.Join(os.NewSyscallError("fsconfig", err), config.Close())
		}
	}
	return config, nil
}

// open opens the root of a device's file system through a mount that has no
// path, since the node that mounted it may be in another mount namespace.
func (f filesystem) open(device *loop, options []string) (*os.File, error) {
	return f.openRoot(append([]string{"source=" + device.Name()}, options...))
}

func (f filesystem) openRoot(options []string) (*os.File, error) {
	config, err := f.configure(options)
	if err != nil {
		return nil, err
	}
	defer config.Close()
	if err := unix.FsconfigCreate(int(config.Fd())); err != nil {
		return nil, os.NewSyscallError("mount "+string(f), err)
	}
	mount, err := unix.Fsmount(int(config.Fd()), unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fsmount", err)
	}
	defer os.NewFile(uintptr(mount), "").Close()
	root, err := unix.Openat(mount, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("openat", err)
	}
	return os.NewFile(uintptr(root), string(f)), nil
}

// mountBriefly mounts a device and lets go of it.
func (f filesystem) mountBriefly(device *loop, options []string) error {
	root, err := f.open(device, options)
	if err != nil {
		return err
	}
	return root.Close()
}

func (f filesystem) growMounted(device, mount string) error {
	switch {
	case f == xfs:
		return run("xfs_growfs", "-d", mount)
	case !canGrowMountedExt4():
		return refuse("without CAP_SYS_RESOURCE the plugin cannot grow ext4 while it is mounted; it will grow at its next mount")
	}
	return run("resize2fs", device)
}

func growUnmountedExt4(device string) error {
	// A check that may write insists on a lost+found, for which a full file system has no inode.
	if run("e2fsck", "-f", "-n", device) != nil {
		if err := repairExt4(device); err != nil {
			return err
		}
	}
	return run("resize2fs", "-f", device)
}

// findProgram also looks where a task's short PATH may not.
func findProgram(name string) (string, error) {
	path, err := exec.LookPath(name)
	for _, dir := range []string{"/usr/sbin", "/sbin"} {
		if err != nil {
			path, err = exec.LookPath(filepath.Join(dir, name))
		}
	}
	if err != nil {
		return "", refuse("%s is not installed", name)
	}
	return path, nil
}

// run takes no context: a file system tool must not be stopped halfway.
func run(name string, args ...string) error {
	path, err := findProgram(name)
	if err != nil {
		return err
	}
	if output, err := exec.Command(path, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, bytes.TrimSpace(output))
	}
	return nil
}
