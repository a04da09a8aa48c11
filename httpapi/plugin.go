package httpapi

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func listPlugins(c *call, snap *state.Snapshot) (any, error) {
	if _, err := c.choice("type", "csi"); err != nil {
		return nil, err
	}
	return listing[structs.Plugin, api.PluginStub]{
		rows: snap.Plugins, id: pluginID,
		view: func(p *structs.Plugin) *api.PluginStub { return pluginStub(snap, p) },
	}.page(c)
}

func pluginID(p *structs.Plugin) string { return string(p.ID) }

func pluginStub(snap *state.Snapshot, p *structs.Plugin) *api.PluginStub {
	health := scheduler.PluginHealth(snap, p.ID)
	return &api.PluginStub{
		ID: string(p.ID), Provider: p.Provider, Version: p.Version,
		PluginCounts: api.PluginCounts{
			ControllerRequired: p.Controller != nil || p.Attaches(),
			ControllersHealthy: health.ControllersHealthy, ControllersExpected: health.ControllersExpected,
			NodesHealthy: health.NodesHealthy, NodesExpected: health.NodesExpected,
		},
		Indexes: indexes(p.CreateIndex, p.ModifyIndex),
	}
}

func getPlugin(c *call, snap *state.Snapshot) (any, error) {
	plugin := snap.Plugin(structs.PluginID(c.id()))
	if plugin == nil {
		return nil, notFound("plugin", c.id())
	}
	view := &api.Plugin{PluginStub: *pluginStub(snap, plugin), Allocations: []*api.AllocStub{}, Times: times(plugin.CreatedAt, plugin.ModifiedAt)}
	shown := map[structs.AllocID]bool{}
	instances := func(role structs.PluginType) map[string]*api.CSIInfo {
		byNode := map[string]*api.CSIInfo{}
		for instance := range snap.Instances(plugin.ID, role) {
			alloc := c.instanceAlloc(snap, instance)
			byNode[string(instance.Node)] = instanceView(instance, snap.Node(instance.Node), alloc)
			if alloc != nil && !shown[alloc.ID] {
				shown[alloc.ID] = true
				view.Allocations = append(view.Allocations, allocStub(alloc))
			}
		}
		return byNode
	}
	view.Controllers, view.Nodes = instances(structs.PluginController), instances(structs.PluginNode)
	return view, nil
}
