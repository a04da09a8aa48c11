package scheduler

import (
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// PluginHealth counts a plugin's instances afresh, from nodes and jobs. Its
// cost grows with the nodes, so a list of volumes should ask once for each plugin.
func PluginHealth(snap *state.Snapshot, id structs.PluginID) structs.PluginHealth {
	var h structs.PluginHealth
	h.ControllersHealthy, h.ControllersExpected = countInstances(snap, id, structs.PluginController)
	h.NodesHealthy, h.NodesExpected = countInstances(snap, id, structs.PluginNode)
	for job := range snap.PluginJobs(id) {
		r := newRoster(snap, job.Key())
		for _, group := range job.Groups {
			for _, plugin := range group.Plugins() {
				if plugin.ID != id {
					continue
				}
				expected := len(seats(snap, job, group, r))
				if plugin.Type.Provides(structs.PluginController) {
					h.ControllersExpected += expected
				}
				if plugin.Type.Provides(structs.PluginNode) {
					h.NodesExpected += expected
				}
			}
		}
	}
	return h
}

// countInstances counts the healthy instances, and those that the agent file of a node that is up names.
func countInstances(snap *state.Snapshot, id structs.PluginID, role structs.PluginType) (healthy, named int) {
	for instance := range snap.Instances(id, role) {
		if node := snap.Node(instance.Node); node == nil || node.Status != structs.NodeReady {
			continue
		}
		if instance.Healthy {
			healthy++
		}
		if instance.Alloc == "" {
			named++
		}
	}
	return healthy, named
}
