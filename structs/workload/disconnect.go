package workload

import (
	"cmp"
	"slices"

	"github.com/pannier-io/pannier/structs/errs"
)

// Reconcile says which is kept when an allocation that has been replaced comes back. Empty means BestScore.
type Reconcile string

// The choices.
const (
	BestScore       Reconcile = "best_score"
	KeepOriginal    Reconcile = "keep_original"
	KeepReplacement Reconcile = "keep_replacement"
	LongestRunning  Reconcile = "longest_running"
)

// WaitsForNode reports whether an allocation on a down node is unknown, and not lost.
func (g *Group) WaitsForNode() bool { return g.LostAfter > 0 || g.NoReplacement }

func (g *Group) validateWait() error {
	if g.LostAfter > 0 && g.StopOnClientAfter > 0 {
		return errs.InvalidKey("lost_after", "lost_after keeps the tasks running and stop_on_client_after stops them; give only one")
	}
	return cmp.Or(
		validateDuration("lost_after", g.LostAfter),
		oneOf("reconcile", cmp.Or(g.Reconcile, BestScore), BestScore, KeepOriginal, KeepReplacement, LongestRunning),
	)
}

// HasVolume reports whether the group has a volume block of the type.
func (g *Group) HasVolume(kind VolumeType) bool {
	return slices.ContainsFunc(g.Volumes, func(request *VolumeRequest) bool { return request.Type == kind })
}

// StaysThroughShutdown reports whether the allocation is kept for its machine's return: it
// has asked to be, or it belongs to the node or has data there, and no volume to free.
func (a *Allocation) StaysThroughShutdown() bool {
	g := a.Group()
	diskStays := g.StickyDisk && !g.MigrateDisk
	if g.NoReplacement || g.LostAfter > 0 && diskStays {
		return true
	}
	return !g.HasVolume(VolumeCSI) && (a.Job.Type.OnEveryNode() || diskStays || g.HasVolume(VolumeHost))
}
