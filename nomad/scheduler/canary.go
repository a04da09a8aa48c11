package scheduler

import (
	"slices"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/workload"
)

// canarySlots returns those that are to have a canary: the first whose allocations are outdated, and any that has one already.
func (g *groupPlanner) canarySlots() (chosen []slot) {
	if !g.deployment.Active() && !g.deployment.Failing() && !g.preview {
		return nil
	}
	var others []slot
	for index := 0; index < g.group.Count && g.group.Update.Canary > 0; index++ {
		at := slot{group: g.group.Name, index: index}
		switch last, canary := g.jobAllocs.latest[at], g.jobAllocs.canaries[at]; {
		case last == nil || last.Stopped && !last.Migrating || g.job.Runs(last.Job, g.group.Name):
		case canary != nil && g.job.Runs(canary.Job, g.group.Name):
			chosen = append(chosen, at)
		default:
			others = append(others, at)
		}
	}
	chosen = append(chosen, others...)
	return chosen[:min(len(chosen), g.group.Update.Canary)]
}

// promoteCanaries gives each its slot. It reports whether there was one, after which the group needs another pass.
func (g *groupPlanner) promoteCanaries(slots []slot) bool {
	before := len(g.plan.Promote)
	for _, at := range slots {
		canary, last := g.jobAllocs.canaries[at], g.jobAllocs.latest[at]
		if canary == nil || !canary.Live() || !current(g.job, canary) {
			continue
		}
		if g.plan.Promote, g.kept[canary.ID] = append(g.plan.Promote, state.Promotion{Canary: canary.ID, InPlaceOf: last.ID}), true; last.Live() {
			g.stop(last, reasonUpdated)
		}
	}
	if len(g.plan.Promote) > before {
		g.continueLater()
	}
	return len(g.plan.Promote) > before
}

// runCanary keeps one running in the slot. A deployment that is paused or has failed places no more.
func (g *groupPlanner) runCanary(at slot) {
	canary := g.jobAllocs.canaries[at]
	if canary != nil && canary.Live() {
		node := g.snap.Node(canary.Node)
		stays := !canary.MoveWanted && node.Drain == nil && (current(g.job, canary) || g.fitsInPlace(canary, node))
		if g.kept[canary.ID] = stays; stays {
			if g.judge(canary); !current(g.job, canary) {
				g.updateInPlace(canary, node)
			}
			g.noteCanary(canary)
			return
		}
		g.stop(canary, reasonNotNeeded)
		canary = nil
	}
	if v := replacementOf(g.job, canary); g.deployment.Status == workload.DeploymentRunning && !v.closed && g.due(v.due) &&
		g.place(opening{slot: at, canary: true, reschedules: v.reschedules(g.job, canary, g.now)}) {
		g.tally.Placed++
		g.noteCanary(g.plan.Place[len(g.plan.Place)-1])
	}
}

func (g *groupPlanner) noteCanary(canary *workload.Allocation) {
	if t := g.tally; !slices.Contains(t.Canaries, canary.ID) {
		t.Canaries = append(slices.Clip(t.Canaries), canary.ID)
	}
}
