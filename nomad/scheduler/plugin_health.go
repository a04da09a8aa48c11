package scheduler

import (
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

type healthOf structs.PluginID

// PluginHealth counts a plugin's instances from nodes and jobs. It reads them only after one has changed.
func PluginHealth(snap *state.Snapshot, id structs.PluginID) structs.PluginHealth {
	return state.Remember(snap, healthOf(id), func(snap *state.Snapshot) structs.PluginHealth { return countPlugin(snap, id) })
}

func countPlugin(snap *state.Snapshot, id structs.PluginID) structs.PluginHealth {
	controllers, nodes := snap.CountInstances(id, structs.PluginController), snap.CountInstances(id, structs.PluginNode)
	h := structs.PluginHealth{
		ControllersHealthy: controllers.Healthy, ControllersExpected: controllers.Named,
		NodesHealthy: nodes.Healthy, NodesExpected: nodes.Named,
	}
	for job := range snap.PluginJobs(id) {
		r, c := newJobAllocs(snap, job.Key()), &compiler{job: job}
		for _, group := range job.Groups {
			for _, plugin := range group.Plugins() {
				if plugin.ID != id {
					continue
				}
				expected := len(slots(snap, c, group, r))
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
