package state

import "github.com/pannier-io/pannier/structs"

// InstanceCount counts one role of a plugin on the nodes that are up.
type InstanceCount struct {
	Healthy int
	// Named counts those that an agent's file names, healthy or not.
	Named int
}

type pluginRole struct {
	plugin structs.PluginID
	role   structs.PluginType
}

// CountInstances reads every instance only if a node or an instance has changed since it last did.
func (s *Snapshot) CountInstances(plugin structs.PluginID, role structs.PluginType) InstanceCount {
	return Remember(s, pluginRole{plugin, role}, func(s *Snapshot) (count InstanceCount) {
		ready := map[structs.NodeID]bool{}
		for node := range nodes.all(s) {
			ready[node.ID] = node.Status == structs.NodeReady
		}
		for instance := range s.Instances(plugin, role) {
			if ready[instance.Node] && instance.Healthy {
				count.Healthy++
			}
			if ready[instance.Node] && instance.Alloc == "" {
				count.Named++
			}
		}
		return count
	})
}
