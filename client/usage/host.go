package usage

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

type hostGauge struct {
	proc procfs.FS
	last procfs.Stat
	at   time.Time
	// loads is nil until there have been two readings.
	loads map[string]wire.CPULoad
}

func (h *hostGauge) read() (err error) {
	span := time.Since(h.at)
	if span < shortestSpan {
		return nil
	}
	if h.proc, err = procfs.NewDefaultFS(); err != nil {
		return err
	}
	now, err := h.proc.Stat()
	if h.loads = nil; err != nil {
		return err
	}
	if span <= longestSpan {
		h.loads = map[string]wire.CPULoad{}
		for number, cpu := range now.CPU {
			was := h.last.CPU[number]
			user, system := cpu.User+cpu.Nice-was.User-was.Nice, cpu.System+cpu.IRQ+cpu.SoftIRQ-was.System-was.IRQ-was.SoftIRQ
			all := max(user+system+cpu.Idle+cpu.Iowait+cpu.Steal-was.Idle-was.Iowait-was.Steal, user+system, 0.01)
			h.loads[fmt.Sprint("cpu", number)] = wire.CPULoad{User: 100 * user / all, System: 100 * system / all}
		}
	}
	h.last, h.at = now, time.Now()
	return nil
}

func (h *hostGauge) stats(node *structs.Node, folders []string) (wire.HostStats, error) {
	memory, badMemory := h.proc.Meminfo()
	mounts, badMounts := procfs.GetMounts()
	if err := cmp.Or(badMemory, badMounts); err != nil {
		return wire.HostStats{}, err
	}
	stats := wire.HostStats{
		Uptime: time.Since(time.Unix(int64(h.last.BootTime), 0)), CoreMHz: node.Info.CoreMHz, CPUs: h.loads,
		MemoryTotal: *memory.MemTotalBytes, MemoryAvailable: *memory.MemAvailableBytes, MemoryFree: *memory.MemFreeBytes,
	}
	for _, folder := range folders {
		disk, err := diskOf(folder, mounts)
		if err == nil && !slices.ContainsFunc(stats.Disks, func(other wire.DiskStats) bool { return other.Device == disk.Device }) {
			stats.Disks = append(stats.Disks, disk)
		}
	}
	return stats, nil
}

func diskOf(folder string, mounts []*procfs.MountInfo) (wire.DiskStats, error) {
	var fs unix.Statfs_t
	real, err := filepath.EvalSymlinks(folder)
	if err := cmp.Or(err, unix.Statfs(folder, &fs)); err != nil {
		return wire.DiskStats{}, err
	}
	block := uint64(fs.Bsize)
	disk := wire.DiskStats{Size: fs.Blocks * block, Used: (fs.Blocks - fs.Bfree) * block, Available: fs.Bavail * block, Inodes: fs.Files, UsedInodes: fs.Files - fs.Ffree}
	for _, mount := range mounts {
		if workload.PathWithin(real, mount.MountPoint) && len(mount.MountPoint) >= len(disk.Mountpoint) {
			disk.Device, disk.Mountpoint = mount.Source, mount.MountPoint
		}
	}
	return disk, nil
}
