package command

import (
	"context"
	"fmt"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

// usagePatience keeps a node that does not answer from holding up a status.
const usagePatience = 3 * time.Second

// measured warns, and returns nil, if the node cannot say what it uses.
func measured[T any](c *call, ask func(context.Context, string) (*T, error), id string) *T {
	ctx, cancel := context.WithTimeout(c.ctx, usagePatience)
	defer cancel()
	stats, err := ask(ctx, id)
	if err != nil {
		c.warn("usage is not shown: " + err.Error())
	}
	return stats
}

func size(bytes uint64) string { return formatSize(int64(bytes)) }

func (c *call) printTaskUsage(alloc *api.Alloc) {
	if alloc.ClientStatus != "running" {
		return
	}
	t := newTable("Task", "CPU", "Memory", "Of Which Cache", "Read", "Written")
	for name, task := range sorted(deref(measured(c, c.api.AllocStats, alloc.ID)).Tasks) {
		u := task.ResourceUsage
		t.add(name, fmt.Sprintf("%.0f MHz", u.CPU.TotalTicks), size(u.Memory.Usage), size(u.Memory.Cache), size(u.IO.ReadBytes), size(u.IO.WrittenBytes))
	}
	c.section("Task Usage", t)
}

// printVolumeUsage passes over the volumes that are not measured, or that the token may not read.
func (c *call) printVolumeUsage(volumes []structs.VolumeKey) {
	t := newTable("ID", "Namespace", "Used", "Size", "Inodes Used", "Inodes")
	for _, key := range volumes {
		if v, _, err := c.in(key.Namespace).api.Volume(c.ctx, key.ID, api.Query{}); err == nil && deref(v.Usage).TotalBytes > 0 {
			t.add(v.ID, v.Namespace, formatSize(v.Usage.UsedBytes), formatSize(v.Usage.TotalBytes), str(v.Usage.UsedInodes), str(v.Usage.TotalInodes))
		}
	}
	c.section("Volume Usage", c.withNamespaces(t))
}

func (c *call) printHostUsage(n *api.Node) {
	if n.Status != "ready" {
		return
	}
	if h := measured(c, c.api.HostStats, n.ID); h != nil {
		t := newTable("CPU", "Memory", "Disk")
		t.add(fmt.Sprintf("%.0f/%d MHz", h.CPUTicksConsumed, deref(n.NodeResources).CPU.Shares),
			size(h.Memory.Used)+"/"+size(h.Memory.Total), size(h.AllocDirStats.Used)+"/"+size(h.AllocDirStats.Size))
		c.section("Host Resource Utilization", t)
	}
}
