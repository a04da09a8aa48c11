package state

import (
	"iter"
	"reflect"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

var plugins = &table[structs.Plugin]{
	id: pluginTable, name: "plugins",
	key: func(p *structs.Plugin) key { return keyOf(string(p.ID)) },
	stamp: func(p, old *structs.Plugin, c *Changes) {
		if p.ModifyIndex, p.ModifiedAt = c.Index, c.At; old == nil {
			p.CreateIndex, p.CreatedAt = c.Index, c.At
		}
	},
	log: func(c *Changes) *[]Change[structs.Plugin] { return &c.Plugins },
}

var instances = &table[structs.PluginInstance]{
	id: instanceTable, name: "instances",
	key: func(i *structs.PluginInstance) key { return instanceKey(i.Plugin, i.Role, i.Node) },
	indexes: map[string]index[structs.PluginInstance]{
		"node": func(i *structs.PluginInstance) key { return keyOf(string(i.Node)) },
		"healthy": when(
			func(i *structs.PluginInstance) bool { return i.Healthy && i.Role == structs.PluginController },
			func(i *structs.PluginInstance) key { return keyOf(string(i.Plugin)).ordered(i.HealthyIndex) }),
	},
	log: func(c *Changes) *[]Change[structs.PluginInstance] { return &c.Instances },
}

func instanceKey(plugin structs.PluginID, role structs.PluginType, node structs.NodeID) key {
	return keyOf(string(plugin), string(role), string(node))
}

// Plugin returns what is remembered of one plugin.
func (s *Snapshot) Plugin(id structs.PluginID) *structs.Plugin {
	return plugins.get(s, keyOf(string(id)))
}

// NeedPlugin returns one plugin, or an errs.NotFound.
func (s *Snapshot) NeedPlugin(id structs.PluginID) (*structs.Plugin, error) {
	p := s.Plugin(id)
	if p == nil {
		return nil, errs.Errorf(errs.NotFound, "plugin not found: %.140q", id)
	}
	return p, nil
}

// Plugins lists plugins by ID.
func (s *Snapshot) Plugins(p Page) iter.Seq[*structs.Plugin] { return plugins.byID(s, p) }

// Instance returns one role of a plugin on one node.
func (s *Snapshot) Instance(plugin structs.PluginID, role structs.PluginType, node structs.NodeID) *structs.PluginInstance {
	return instances.get(s, instanceKey(plugin, role, node))
}

// Instances lists a plugin's instances in one role, by node.
func (s *Snapshot) Instances(plugin structs.PluginID, role structs.PluginType) iter.Seq[*structs.PluginInstance] {
	return instances.list(s, primary, keyOf(string(plugin), string(role)))
}

// NodeInstances lists the plugin instances of a node.
func (s *Snapshot) NodeInstances(node structs.NodeID) iter.Seq[*structs.PluginInstance] {
	return instances.list(s, "node", keyOf(string(node)))
}

// InstanceHealthy reports whether the instance, which may be nil, is healthy on a node that is up.
func (s *Snapshot) InstanceHealthy(i *structs.PluginInstance) bool {
	if i == nil || !i.Healthy {
		return false
	}
	node := s.Node(i.Node)
	return node != nil && node.Status == structs.NodeReady
}

// HealthyControllers lists a plugin's usable controllers, the one that has been healthy longest first.
func (s *Snapshot) HealthyControllers(plugin structs.PluginID) iter.Seq[*structs.PluginInstance] {
	return filter(instances.list(s, "healthy", keyOf(string(plugin))), s.InstanceHealthy)
}

// replaceInstances makes a node's instances those that it lists, and those of its own disk.
func (tx *txn) replaceInstances(node structs.NodeID, listed, disk []*structs.PluginInstance) error {
	kept := map[string]bool{}
	for _, instance := range disk {
		instance.Node = node
		kept[string(instances.key(instance))] = true
		tx.putInstance(instance)
	}
	for _, instance := range listed {
		if err := structs.ValidateID("plugin ID", string(instance.Plugin)); err != nil {
			return err
		}
		if len(disk) > 0 && hasDiskID(instance) {
			continue
		}
		instance.Node = node
		kept[string(instances.key(instance))] = true
		tx.putInstance(tx.vetInstance(instance))
	}
	for instance := range tx.NodeInstances(node) {
		if !kept[string(instances.key(instance))] {
			tx.removeInstance(instance)
		}
	}
	return nil
}

func (tx *txn) putInstance(instance *structs.PluginInstance) {
	// Without its capabilities nothing can be asked of it, and a detach with no node ID means all nodes.
	known := instance.Role == structs.PluginController && instance.Controller != nil ||
		instance.Role == structs.PluginNode && instance.NodeInfo != nil && instance.NodeInfo.ExternalNodeID != ""
	instance.Healthy = instance.Healthy && known

	old := instances.get(&tx.Snapshot, instances.key(instance))
	instance.CreateIndex, instance.HealthyIndex = tx.changes.Index, 0
	if old != nil {
		instance.CreateIndex, instance.HealthyIndex, instance.UpdatedAt = old.CreateIndex, old.HealthyIndex, old.UpdatedAt
		if reflect.DeepEqual(old, instance) {
			return
		}
	}
	if instance.Healthy && (old == nil || !old.Healthy || old.Run != instance.Run) {
		instance.HealthyIndex = tx.changes.Index
	}
	instance.UpdatedAt = tx.now
	instances.put(tx, instance)
	tx.plugins.add(instance.Plugin)
	if instance.Healthy {
		tx.rememberPlugin(instance)
	}
}

func (tx *txn) removeInstance(instance *structs.PluginInstance) {
	instances.remove(tx, instance)
	tx.plugins.add(instance.Plugin)
}

// rememberPlugin keeps a plugin's capabilities for the times when no instance is there to ask.
func (tx *txn) rememberPlugin(instance *structs.PluginInstance) {
	old := tx.Plugin(instance.Plugin)
	p := structs.Plugin{ID: instance.Plugin}
	if old != nil {
		p = *old
	}
	p.Provider, p.Version = instance.Provider, instance.Version
	if instance.Role == structs.PluginController {
		p.Controller = instance.Controller
	} else {
		shared := *instance.NodeInfo
		shared.ExternalNodeID, shared.MaxVolumes, shared.Topology = "", 0, nil
		p.NodeInfo = &shared
	}
	if reflect.DeepEqual(old, &p) {
		return
	}
	plugins.put(tx, &p)
	attaches := func(p *structs.Plugin) bool { return p != nil && p.Controller != nil && p.Controller.Attach }
	if attaches(&p) && !attaches(old) && tx.Format() > 1 {
		tx.attachSkipped(p.ID)
	}
}

// attachSkipped has the volumes attached that went without, before the plugin was known to attach.
func (tx *txn) attachSkipped(id structs.PluginID) {
	for a := range attachments.list(&tx.Snapshot, "skipped", keyOf(string(id))) {
		tx.putAttachment(a.MarkUncertain(tx.now))
	}
}

// settlePlugin keeps a plugin's row for just as long as something names it.
func (tx *txn) settlePlugin(id structs.PluginID) {
	s, k := &tx.Snapshot, keyOf(string(id))
	used := firstOf(instances.list(s, primary, k)) != nil || s.hasVolumes(id) ||
		firstOf(snapshots.list(s, primary, k)) != nil || jobs.first(s, "plugin", k) != nil
	tx.settleOwner(id, used)
	switch p := tx.Plugin(id); {
	case used && p == nil:
		plugins.put(tx, &structs.Plugin{ID: id})
	case !used && p != nil:
		plugins.remove(tx, p)
	case used && tx.header.format() > 1: // the entry may be the one that raises it
		if nodeOnly := p.RunsNodeOnly(s.controllerAnnounced(id), s.hasVolumes(id)); nodeOnly != p.NodeOnly {
			next := *p
			next.NodeOnly = nodeOnly
			plugins.put(tx, &next)
		}
	}
}

// controllerAnnounced reports whether a node lists a controller of the plugin, healthy or not, or a job runs one.
func (s *Snapshot) controllerAnnounced(id structs.PluginID) bool {
	runsOne := func(job *workload.Job) bool {
		return slices.ContainsFunc(job.Plugins(), func(c *workload.PluginConfig) bool { return c.ID == id && c.Type.Provides(structs.PluginController) })
	}
	return firstOf(s.Instances(id, structs.PluginController)) != nil || firstOf(filter(s.PluginJobs(id), runsOne)) != nil
}
