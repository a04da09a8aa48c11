package scheduler

import (
	"slices"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// reviewNodes reviews a system job's seats, one for each node that the job wants.
func (g *groupPlanner) reviewNodes() {
	g.await(topic{any: anyNode})
	var misfits tally
	seated := false
	for _, node := range g.nodes() {
		at := seat{group: g.group.Name, node: node.ID}
		last := g.roster.latest[at]
		switch wanted, misfit := g.rules.seatOn(g.snap, node, last); {
		case wanted:
			seated = true
			g.review(at)
		case last != nil && last.Live():
			g.stop(last, reasonNotNeeded)
		case misfit != "":
			misfits.evaluated++
			misfits.filter(misfit)
		}
	}
	// A system job is meant to skip some nodes. That is worth a word only if it skips them all.
	if !seated && misfits.evaluated > 0 {
		g.leaveUnplaced(&misfits)
	}
}

// seatOn reports whether a system group has a seat on the node, given the last
// allocation there, which may be nil. If the node is unsuited, it says why.
func (r *rules) seatOn(snap *state.Snapshot, node *structs.Node, last *workload.Allocation) (wanted bool, misfit string) {
	live := last != nil && last.Live()
	if !live && !takesSystemWork(snap, r.group, node) {
		return false, ""
	}
	if misfit = r.excludes(node); misfit == "" && !live {
		misfit = r.unequipped(node, 0)
	}
	return misfit == "", misfit
}

// takesSystemWork reports whether a system group may be started on the node. A
// node that takes no new work still gets a plugin that its volumes cannot leave without.
func takesSystemWork(snap *state.Snapshot, group *workload.Group, node *structs.Node) bool {
	return node.Schedulable() || node.TakesPlugins() &&
		slices.ContainsFunc(group.Plugins(), func(plugin *workload.PluginConfig) bool { return usesPlugin(snap, node.ID, plugin.ID) })
}
