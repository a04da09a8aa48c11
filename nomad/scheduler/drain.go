package scheduler

import (
	"slices"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// A turn says when an allocation has to leave its node.
type turn int

const (
	stay turn = iota
	leaveInTurn
	leaveNow
)

// turnToLeave is the order of a drain. Services go at their own pace. Batch work gets until the
// deadline, as does a service that waits for its data to be moved, and system jobs follow. A plugin stays
// for as long as a volume needs it, whatever the deadline says.
func (p *planner) turnToLeave(alloc *workload.Allocation, node *structs.Node) turn {
	if node.Drain == nil || exempt(node.Drain, alloc) || outlasts(node.Drain, alloc) || p.pluginNeeded(alloc) {
		return stay
	}
	if p.pastDeadline(node.Drain) {
		return leaveNow
	}
	switch alloc.Job.Type {
	case workload.JobService:
		if !p.tiedToNode(alloc) {
			return leaveInTurn
		}
	case workload.JobSystem:
		p.await(topic{node: node.ID})
		if !runsWorkloads(p.snap, node.ID) {
			return leaveNow
		}
	}
	return stay
}

func (p *planner) pastDeadline(drain *structs.Drain) bool {
	deadline := drain.ForceAt()
	return !deadline.IsZero() && p.due(deadline)
}

// markOverdue applies a drain's deadline to the allocations that are stopping, for
// whatever reason. A poststop task or a shutdown delay could hold their volumes for ever.
func (p *planner) markOverdue() {
	if p.snap.Format() < 2 {
		return
	}
	for _, alloc := range p.jobAllocs.all {
		if alloc.Overdue || alloc.Status.Terminal() || !alloc.Stopped && !p.stopping[alloc.ID] {
			continue
		}
		if node := p.snap.Node(alloc.Node); node != nil && node.Drain != nil && !exempt(node.Drain, alloc) && p.pastDeadline(node.Drain) {
			p.plan.Overdue = append(p.plan.Overdue, alloc.ID)
		}
	}
}

func exempt(drain *structs.Drain, alloc *workload.Allocation) bool {
	return drain.IgnoreSystemJobs && alloc.Job.Type == workload.JobSystem || drain.Shutdown && alloc.StaysThroughShutdown()
}

// outlasts reports whether the allocation is a copier that saves the node's data, for which the drain waits whatever its deadline.
func outlasts(drain *structs.Drain, alloc *workload.Allocation) bool {
	return !drain.Shutdown && alloc.Job.OutlastsDrain()
}

// runsWorkloads reports whether a service or batch allocation, other than a plugin's, is left on the node.
func runsWorkloads(snap *state.Snapshot, node structs.NodeID) bool {
	for alloc := range snap.NodeAllocs(node) {
		if alloc.Job.Type != workload.JobSystem && len(alloc.Group().Plugins()) == 0 {
			return true
		}
	}
	return false
}

// pluginNeeded reports whether the allocation runs a plugin that a volume needs in order to leave a draining node.
func (p *planner) pluginNeeded(alloc *workload.Allocation) bool {
	for _, plugin := range alloc.Group().Plugins() {
		p.await(topic{node: alloc.Node})
		if usesPlugin(p.snap, alloc.Node, plugin.ID) {
			return true
		}
		if plugin.Type.Provides(structs.PluginController) && p.lastControllerNeeded(plugin.ID) {
			return true
		}
	}
	return false
}

// lastControllerNeeded reports whether a draining node has one of the plugin's
// volumes, and no controller that is staying could detach it.
func (p *planner) lastControllerNeeded(plugin structs.PluginID) bool {
	p.await(topic{plugin: plugin})
	p.await(topic{any: anyNode})
	for instance := range p.snap.HealthyControllers(plugin) {
		if p.snap.Node(instance.Node).Drain == nil {
			return false
		}
	}
	for node := range p.snap.DrainingNodes() {
		if node.Status == structs.NodeReady && releasesPlugin(p.snap, node, plugin) {
			p.await(topic{node: node.ID})
			return true
		}
	}
	return false
}

// usesPlugin reports whether one of the plugin's volumes is claimed on the node, or may be attached to it.
func usesPlugin(snap *state.Snapshot, node structs.NodeID, plugin structs.PluginID) bool {
	for claim := range snap.NodeClaims(node) {
		if claim.Plugin == plugin {
			return true
		}
	}
	for attachment := range snap.NodeAttachments(node) {
		if attachment.Plugin == plugin {
			return true
		}
	}
	return false
}

// releasesPlugin reports whether a draining node is yet to give up a volume of
// the plugin or, if that is empty, of any. Those of exempt allocations stay.
func releasesPlugin(snap *state.Snapshot, node *structs.Node, plugin structs.PluginID) bool {
	for claim := range snap.NodeClaims(node.ID) {
		alloc := snap.Alloc(claim.Alloc)
		if (plugin == "" || claim.Plugin == plugin) && (alloc == nil || !alloc.Live() || !exempt(node.Drain, alloc)) {
			return true
		}
	}
	for attachment := range snap.NodeAttachments(node.ID) {
		if (plugin == "" || attachment.Plugin == plugin) && attachment.Need == structs.NeedNone {
			return true
		}
	}
	return false
}

// drained reports whether a drain is complete.
func drained(snap *state.Snapshot, node *structs.Node) bool {
	return !keepsVolumes(snap, node) && Emptied(snap, node)
}

// Emptied reports whether a draining node has given up all that it can: its
// allocations have ended and, unless it is down, their volumes are detached and their ephemeral disks have left.
func Emptied(snap *state.Snapshot, node *structs.Node) bool {
	if node.Status == structs.NodeReady && releasesPlugin(snap, node, "") {
		return false
	}
	for alloc := range snap.NodeAllocs(node.ID) {
		if exempt(node.Drain, alloc) {
			continue
		}
		// By now only exempt allocations have volumes here, and those keep their plugins.
		if !slices.ContainsFunc(alloc.Group().Plugins(), func(plugin *workload.PluginConfig) bool { return usesPlugin(snap, node.ID, plugin.ID) }) {
			return false
		}
	}
	return len(jobsWithDataToMove(snap, node)) == 0
}
