//go:build linux

package harness

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/e2e/cluster"
)

const (
	loopMajor = 7
	// ioctlShutdown stops ext4 or xfs. With noLogFlush, nothing more reaches the device.
	ioctlShutdown = 0x8004587d
	noLogFlush    = 2
)

// PowerOffUnsynced is PowerOff, in which the host's image volumes also lose all that
// was not synced. It returns how many those are.
func (w *World) PowerOffUnsynced(h *cluster.Host) int {
	w.t.Helper()
	var own unix.Stat_t // the machine's own disk may be a loop device too
	w.Must(unix.Stat(h.Dir, &own))
	// An open file keeps the end of the host's mounts from writing the cache out.
	roots := map[uint64]*os.File{}
	for _, mount := range w.mountsOn(h) {
		device := unix.Mkdev(uint32(mount.Major), uint32(mount.Minor))
		if mount.Major == loopMajor && device != own.Dev && roots[device] == nil {
			root, err := os.Open(filepath.Join(h.AgentProc(), "root", mount.Mountpoint))
			w.Must(err)
			defer root.Close()
			roots[device] = root
		}
	}
	w.PowerOff(h)
	for device, root := range roots {
		w.Must(shutDown(root, device))
	}
	return len(roots)
}

// mountsOn returns the mounts below the host's folder, as the host sees them.
func (w *World) mountsOn(h *cluster.Host) []*mountinfo.Info {
	w.t.Helper()
	table, err := os.Open(filepath.Join(h.AgentProc(), "mountinfo"))
	w.Must(err)
	defer table.Close()
	mounts, err := mountinfo.GetMountsFromReader(table, mountinfo.PrefixFilter(h.Dir))
	w.Must(err)
	return mounts
}

// shutDown checks the device first: had the mount just gone, root would be on the machine's own disk.
func shutDown(root *os.File, device uint64) error {
	var stat unix.Stat_t
	if err := unix.Fstat(int(root.Fd()), &stat); err != nil {
		return err
	}
	if stat.Dev != device {
		return fmt.Errorf("%s is no longer on its loop device", root.Name())
	}
	return os.NewSyscallError("shut down "+root.Name(), unix.IoctlSetPointerInt(int(root.Fd()), ioctlShutdown, noLogFlush))
}
