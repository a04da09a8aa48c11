package volumewatcher

import (
	"slices"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	unknownReturned milestone = "an unknown allocation that ran on when its node returned"
	unknownExpired  milestone = "an unknown allocation that was lost at the end of its lost_after"
	originalKept    milestone = "an unknown allocation that was kept in place of its replacement"
)

// randomWait has some groups wait for their node.
func (w *world) randomWait(group *workload.Group) {
	if w.store.Snapshot().Format() < 2 || !w.chance(0.3) {
		return
	}
	if group.StopOnClientAfter == 0 {
		group.LostAfter = pick(w, 0, 3*time.Second, maxWait, time.Hour)
	}
	group.NoReplacement = group.LostAfter == 0 || w.chance(0.2)
	group.Reconcile = pick(w, "", workload.KeepOriginal, workload.KeepReplacement, workload.LongestRunning)
	if !group.NoReplacement && w.chance(0.5) {
		// Only a group that shares its volume is replaced while it waits.
		group.Volumes, group.Constraints = []*workload.VolumeRequest{uses("v1", structs.MultiNodeMultiWriter)}, nil
	}
}

// maybeAnnounceShutdown is for a machine that is about to lose its power, which need not wait for the drain.
func (w *world) maybeAnnounceShutdown(n *node) {
	if w.store.Snapshot().Format() > 1 && n.reachable() && n.registered && w.chance(0.3) {
		_ = w.commit(&state.BeginShutdown{Node: n.id, Run: n.machine().Run})
		w.pass(w.within(2 * time.Second))
	}
}

// checkWaits holds that an allocation which waits for its node keeps its volumes, until its time is up or someone asks.
func (w *world) checkWaits(cmd state.Command, c *state.Changes) {
	snap := w.store.Snapshot()
	if plan, ok := cmd.(*state.Plan); ok && len(plan.Reinstate) > 0 {
		w.reach(originalKept)
	}
	for _, change := range c.Allocs {
		before, after := change.Before, change.After
		if before == nil || after == nil || before.Status != workload.AllocUnknown || after.Stopped {
			continue
		}
		if after.Status == workload.AllocRunning {
			w.reach(unknownReturned)
		}
		node := snap.Node(after.Node)
		if _, reported := cmd.(*state.Report); after.Status != workload.AllocLost || reported || node == nil || node.OutOfService {
			continue
		}
		if _, planned := cmd.(*state.Plan); !planned {
			w.fail("%s was lost by %T while it waited for its node", after.ID.Short(), cmd)
		}
		if group := snap.Job(after.JobKey()).Group(after.GroupName); group.NoReplacement || w.now.Sub(node.StatusSince) < group.LostAfter {
			w.fail("%s was lost before its time", after.ID.Short())
		}
		w.reach(unknownExpired)
	}
	for _, change := range c.Claims {
		if claim := change.After; claim != nil && claim.State != structs.ClaimTaken && !w.outOfBand {
			waiting := slices.Collect(snap.UnknownAllocs(claim.Node))
			if slices.ContainsFunc(waiting, func(a *workload.Allocation) bool { return a.ID == claim.Alloc && !a.Stopped }) {
				w.fail("the claim of %s is not held while the allocation waits for its node", claim.Describe())
			}
		}
	}
}
