package scheduler

import (
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// PluginHealth counts a plugin's instances from nodes and jobs. For a plugin that a
// job runs, its cost grows with the nodes, so a list of volumes should ask once for each.
func PluginHealth(snap *state.Snapshot, id structs.PluginID) structs.PluginHealth {
	controllers, nodes := snap.CountInstances(id, structs.PluginController), snap.CountInstances(id, structs.PluginNode)
	h := structs.PluginHealth{
		ControllersHealthy: controllers.Healthy, ControllersExpected: controllers.Named,
		NodesHealthy: nodes.Healthy, NodesExpected: nodes.Named,
	}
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
