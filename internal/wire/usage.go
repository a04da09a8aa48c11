package wire

import (
	"time"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/structs"
)

// Stats is a server's call for what a node and its tasks use.
const Stats rpc.Method[StatsRequest, NodeStats] = "Client.Stats"

// StatsRequest asks for the host, and for the tasks of one allocation or of all.
type StatsRequest struct {
	Host, AllTasks bool
	Alloc          structs.AllocID
}

// NodeStats has what was asked for.
type NodeStats struct {
	Host  HostStats
	Tasks []TaskStats
}

// CPULoad is in percent of one processor, since an earlier measurement.
type CPULoad struct{ User, System float64 }

// Total is both together.
func (l CPULoad) Total() float64 { return l.User + l.System }

// HostStats is the whole machine. Sizes are in bytes.
type HostStats struct {
	Uptime  time.Duration
	CoreMHz int64
	// CPUs go by their names, such as "cpu0".
	CPUs                                     map[string]CPULoad
	MemoryTotal, MemoryAvailable, MemoryFree uint64
	// Disks begin with that of the allocations' folders.
	Disks []DiskStats
}

// DiskStats is a file system.
type DiskStats struct {
	Device, Mountpoint    string
	Size, Used, Available uint64
	Inodes, UsedInodes    uint64
}

// TaskStats is a running task. Sizes are in bytes, and the I/O is that since its launch.
type TaskStats struct {
	Alloc                       structs.AllocID
	Namespace, Job, Group, Task string
	At                          time.Time
	CPU                         CPULoad
	// MHz is the load in the unit of AllocatedMHz.
	MHz                                       float64
	AllocatedMHz                              int64
	AllocatedMemory, Memory, RSS, Cache, Swap uint64
	ReadBytes, WrittenBytes                   uint64
}
