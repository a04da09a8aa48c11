package docker

import (
	"cmp"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"

	"github.com/pannier-io/pannier/client/drivers"
)

// Usage asks the daemon, whose names for memory are those of its cgroups' version.
func (t *task) Usage(ctx context.Context) (drivers.Usage, error) {
	api, err := t.daemon.connect()
	if err != nil {
		return drivers.Usage{}, err
	}
	defer api.Close()
	reply, err := api.ContainerStats(ctx, startedContainer(t.stateDir), client.ContainerStatsOptions{})
	if err != nil {
		return drivers.Usage{}, err
	}
	defer reply.Body.Close()
	var stats container.StatsResponse
	if err := json.NewDecoder(reply.Body).Decode(&stats); err != nil {
		return drivers.Usage{}, err
	}
	cpu, memory := stats.CPUStats.CPUUsage, stats.MemoryStats.Stats
	system := min(cpu.UsageInKernelmode, cpu.TotalUsage)
	u := drivers.Usage{
		UserCPU: time.Duration(cpu.TotalUsage - system), SystemCPU: time.Duration(system), Memory: stats.MemoryStats.Usage,
		RSS: cmp.Or(memory["total_rss"], memory["anon"]), Cache: cmp.Or(memory["total_cache"], memory["file"]), Swap: memory["total_swap"],
	}
	for _, entry := range stats.BlkioStats.IoServiceBytesRecursive {
		switch strings.ToLower(entry.Op) {
		case "read":
			u.ReadBytes += entry.Value
		case "write":
			u.WrittenBytes += entry.Value
		}
	}
	return u, nil
}
