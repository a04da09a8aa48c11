package api

import "context"

// AllocStats is what an allocation's running tasks use, together and by name. Timestamps are in nanoseconds since 1970.
type AllocStats struct {
	ResourceUsage ResourceUsage
	Tasks         map[string]TaskStats
	Timestamp     int64
}

// TaskStats is what one task uses.
type TaskStats struct {
	ResourceUsage ResourceUsage
	Timestamp     int64
}

// ResourceUsage has sizes in bytes.
type ResourceUsage struct {
	Memory MemoryStats `json:"MemoryStats"`
	CPU    CPUStats    `json:"CpuStats"`
	IO     IOStats     `json:"IOStats"`
}

// MemoryStats has RSS and Cache as parts of Usage. Measured names the fields that mean something.
type MemoryStats struct {
	Usage, RSS, Cache, Swap uint64
	Measured                []string
}

// CPUStats is in percent of one processor, but for TotalTicks, which is in MHz.
type CPUStats struct {
	Percent, UserMode, SystemMode, TotalTicks float64
	Measured                                  []string
}

// IOStats counts what has gone to and from block devices since the task started.
type IOStats struct{ ReadBytes, WrittenBytes uint64 }

// HostStats is what a whole machine uses.
type HostStats struct {
	Memory HostMemory
	CPU    []HostCPU
	// DiskStats has the file systems that hold the agent's folders and its own disk.
	DiskStats     []HostDisk
	AllocDirStats HostDisk
	// Uptime is in seconds, and CPUTicksConsumed in MHz.
	Uptime           uint64
	CPUTicksConsumed float64
}

// HostMemory is in bytes.
type HostMemory struct{ Total, Available, Used, Free uint64 }

// HostCPU is one processor, in percent.
type HostCPU struct {
	CPU                       string
	User, System, Idle, Total float64
}

// HostDisk is a file system, in bytes.
type HostDisk struct {
	Device, Mountpoint             string
	Size, Used, Available          uint64
	UsedPercent, InodesUsedPercent float64
}

// AllocStats asks the allocation's node.
func (c *Client) AllocStats(ctx context.Context, id string) (*AllocStats, error) {
	stats, _, err := read[*AllocStats](ctx, c, path("client", "allocation", id, "stats"), Query{})
	return stats, err
}

// HostStats asks the node.
func (c *Client) HostStats(ctx context.Context, node string) (*HostStats, error) {
	stats, _, err := read[*HostStats](ctx, c, path("client", "stats"), Query{}, "node_id", node)
	return stats, err
}
