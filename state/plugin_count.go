package state

import (
	"sync"

	"github.com/pannier-io/pannier/structs"
)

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

// instanceCounts keeps the counts for one version of the two tables that they come from, so they cannot drift.
type instanceCounts struct {
	mu      sync.Mutex
	version [2]uint64
	counts  map[pluginRole]InstanceCount
}

// CountInstances reads every instance only if a node or an instance has changed since it last did.
func (s *Snapshot) CountInstances(plugin structs.PluginID, role structs.PluginType) InstanceCount {
	// One watch on each table costs less than one on each row.
	firstOf(nodes.all(s))
	firstOf(instances.all(s))

	memo, tables := &s.db.instanceCounts, s.meta().Tables
	memo.mu.Lock()
	defer memo.mu.Unlock()
	if version := [2]uint64{tables[nodeTable], tables[instanceTable]}; memo.counts == nil || memo.version != version {
		memo.version, memo.counts = version, map[pluginRole]InstanceCount{}
	}
	count, known := memo.counts[pluginRole{plugin, role}]
	if !known {
		count = (&Snapshot{db: s.db, tx: s.tx}).countInstances(plugin, role)
		memo.counts[pluginRole{plugin, role}] = count
	}
	return count
}

func (s *Snapshot) countInstances(plugin structs.PluginID, role structs.PluginType) (count InstanceCount) {
	for instance := range s.Instances(plugin, role) {
		if node := s.Node(instance.Node); node == nil || node.Status != structs.NodeReady {
			continue
		}
		if instance.Healthy {
			count.Healthy++
		}
		if instance.Alloc == "" {
			count.Named++
		}
	}
	return count
}
