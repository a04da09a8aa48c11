package scheduler

import (
	"slices"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// reviewNodes reviews a system job's slots, one for each node that the job wants.
func (g *groupPlanner) reviewNodes() {
	g.await(topic{any: anyNode})
	var rejected rejections
	anySlot, over := false, g.jobAllocs.launchIsOver(g.job)
	for _, node := range g.nodes() {
		at := slot{group: g.group.Name, node: node.ID}
		last := g.jobAllocs.latest[at]
		switch wanted, rejection := g.rules.slotOn(g.snap, node, last); {
		case last == nil && over:
			anySlot = true
		case wanted:
			anySlot = true
			g.review(at)
		case last != nil && last.Live():
			g.stop(last, reasonNotNeeded)
		case rejection != "":
			rejected.evaluated++
			rejected.filter(rejection)
		}
	}
	// A system job is meant to skip some nodes. That is worth a word only if it skips them all.
	if (!anySlot || g.rules.refusal != "") && rejected.evaluated > 0 {
		g.leaveUnplaced(&rejected)
	}
}

// slotOn reports whether a system group has a slot on the node, given the last
// allocation there, which may be nil. If the node is unsuited, it says why.
func (r *rules) slotOn(snap *state.Snapshot, node *structs.Node, last *workload.Allocation) (wanted bool, rejection string) {
	live := last != nil && last.Live()
	if !live && !takesSystemWork(snap, r.group, node) {
		return false, ""
	}
	if live && r.refusal != "" {
		return true, ""
	}
	if rejection = r.excludes(node); rejection == "" && !live {
		rejection = r.missingFeature(snap, node, 0)
	}
	return rejection == "", rejection
}

// takesSystemWork reports whether a system group may be started on the node. A
// node that takes no new work still gets a plugin that its volumes cannot leave without.
func takesSystemWork(snap *state.Snapshot, group *workload.Group, node *structs.Node) bool {
	return node.Schedulable() || node.TakesPlugins() &&
		slices.ContainsFunc(group.Plugins(), func(plugin *workload.PluginConfig) bool { return usesPlugin(snap, node.ID, plugin.ID) })
}

// launchIsOver keeps a node that comes later from running every launch of a sysbatch job that it has missed.
func (r *jobAllocs) launchIsOver(job *workload.Job) bool {
	return job.Launch != nil && len(r.all) > 0 && !slices.ContainsFunc(r.all, (*workload.Allocation).Live)
}
