//go:build linux

package local

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"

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

func (f filesystem) format(image string) error {
	if f == xfs {
		return run("mkfs.xfs", "-q", image)
	}
	return run("mkfs.ext4", "-q", "-F", "-m", "0", image)
}

// options are those that every mount of the file system needs.
func (f filesystem) options() []string {
	if f == xfs {
		return []string{"nouuid"} // a clone has its original's UUID
	}
	return nil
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
	const repaired = 1
	var exit *exec.ExitError
	if err := run("e2fsck", "-f", "-p", device); err != nil && (!errors.As(err, &exit) || exit.ExitCode() != repaired) {
		return err
	}
	return run("resize2fs", device)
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
