package workload

import (
	"slices"

	"github.com/pannier-io/pannier/structs"
)

// DiskFolder lies beside the tasks' folders, in an allocation that takes over an ephemeral disk.
const DiskFolder = ".ephemeral-disk"

// DiskSource is where the data of an ephemeral disk is.
type DiskSource struct {
	Node structs.NodeID
	// Allocs begins with the allocation that wrote the data. The others were stopped
	// before they started, and each may have moved some of its folders into its own.
	Allocs []structs.AllocID
}

// KeepsDisk reports whether a replacement gets its predecessor's ephemeral disk, at least on the same node.
func (g *Group) KeepsDisk() bool { return g.StickyDisk || g.MigrateDisk }

// Disk returns where the allocation's ephemeral disk is.
func (a *Allocation) Disk() *DiskSource {
	switch from := a.DiskFrom; {
	case from == nil:
		return &DiskSource{a.Node, []structs.AllocID{a.ID}}
	case from.Node == a.Node:
		return &DiskSource{a.Node, slices.Concat(from.Allocs, []structs.AllocID{a.ID})}
	default:
		return from
	}
}

// DiskAfter returns the ephemeral disk that the replacement of an allocation takes over under this version
// of the job, or nil. The allocation may be nil. That of a purged job with the same ID passes nothing on.
func (j *Job) DiskAfter(previous *Allocation) *DiskSource {
	if previous == nil || previous.CreateIndex < j.CreateIndex {
		return nil
	}
	if group := j.Group(previous.GroupName); group == nil || !group.KeepsDisk() {
		return nil
	}
	return previous.Disk()
}
