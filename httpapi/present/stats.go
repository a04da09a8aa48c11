package present

import (
	"context"
	"maps"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
)

// Measure asks a node what it, or its tasks, use.
func Measure(c *rest.Call, node structs.NodeID, request wire.StatsRequest) (stats *wire.NodeStats, _ error) {
	err := c.Server.Router.OnNode(c.Context, node, func(ctx context.Context, target rpc.Target) (err error) {
		stats, err = wire.Stats.Call(ctx, target, &request)
		return err
	})
	return stats, err
}

func AllocStats(tasks []wire.TaskStats) *api.AllocStats {
	view := &api.AllocStats{ResourceUsage: usageOf(tasks...), Tasks: map[string]api.TaskStats{}}
	for _, t := range tasks {
		view.Tasks[t.Task], view.Timestamp = api.TaskStats{ResourceUsage: usageOf(t), Timestamp: t.At.UnixNano()}, t.At.UnixNano()
	}
	return view
}

// usageOf names what is measured as Nomad's CLI expects it.
func usageOf(tasks ...wire.TaskStats) (sum api.ResourceUsage) {
	memory, cpu := &sum.Memory, &sum.CPU
	memory.Measured, cpu.Measured = []string{"RSS", "Cache", "Swap", "Usage"}, []string{"System Mode", "User Mode", "Percent"}
	for _, t := range tasks {
		memory.Usage, memory.RSS, memory.Cache, memory.Swap = memory.Usage+t.Memory, memory.RSS+t.RSS, memory.Cache+t.Cache, memory.Swap+t.Swap
		cpu.Percent, cpu.UserMode, cpu.SystemMode, cpu.TotalTicks = cpu.Percent+t.CPU.Total(), cpu.UserMode+t.CPU.User, cpu.SystemMode+t.CPU.System, cpu.TotalTicks+t.MHz
		sum.IO.ReadBytes, sum.IO.WrittenBytes = sum.IO.ReadBytes+t.ReadBytes, sum.IO.WrittenBytes+t.WrittenBytes
	}
	return sum
}

func HostStats(h wire.HostStats) *api.HostStats {
	percent := func(part, whole uint64) float64 { return 100 * float64(part) / float64(max(whole, 1)) }
	view := &api.HostStats{
		Memory: api.HostMemory{Total: h.MemoryTotal, Available: h.MemoryAvailable, Used: h.MemoryTotal - h.MemoryAvailable, Free: h.MemoryFree},
		Uptime: uint64(h.Uptime.Seconds()),
		DiskStats: Each(h.Disks, func(d wire.DiskStats) api.HostDisk {
			return api.HostDisk{
				Device: d.Device, Mountpoint: d.Mountpoint, Size: d.Size, Used: d.Used, Available: d.Available,
				UsedPercent: percent(d.Used, d.Used+d.Available), InodesUsedPercent: percent(d.UsedInodes, d.Inodes),
			}
		}),
	}
	if len(view.DiskStats) > 0 {
		view.AllocDirStats = view.DiskStats[0]
	}
	for _, name := range slices.Sorted(maps.Keys(h.CPUs)) {
		load := h.CPUs[name]
		view.CPU = append(view.CPU, api.HostCPU{CPU: name, User: load.User, System: load.System, Idle: 100 - load.Total(), Total: load.Total()})
		view.CPUTicksConsumed += load.Total() / 100 * float64(h.CoreMHz)
	}
	return view
}
