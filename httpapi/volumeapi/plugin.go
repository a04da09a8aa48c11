package volumeapi

import (
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func listPlugins(c *rest.Call, snap *state.Snapshot) (any, error) {
	if _, err := c.Params.Choice("type", "csi"); err != nil {
		return nil, err
	}
	return rest.Listing[structs.Plugin, api.PluginStub]{
		Rows: snap.Plugins, ID: pluginID,
		View: func(p *structs.Plugin) *api.PluginStub { return present.PluginStub(snap, p) },
	}.Page(c)
}

func pluginID(p *structs.Plugin) string { return string(p.ID) }

func getPlugin(c *rest.Call, snap *state.Snapshot) (any, error) {
	plugin := snap.Plugin(structs.PluginID(c.ID()))
	if plugin == nil {
		return nil, rest.NotFound("plugin", c.ID())
	}
	view := &api.Plugin{PluginStub: *present.PluginStub(snap, plugin), Allocations: []*api.AllocStub{}, Times: present.Times(plugin.CreatedAt, plugin.ModifiedAt)}
	for _, namespace := range present.ValueOf(snap.PluginOwner(plugin.ID, time.Now())).Namespaces {
		if c.Rights.Sees(namespace) {
			view.Namespaces = append(view.Namespaces, namespace)
		}
	}
	shown := map[structs.AllocID]bool{}
	instances := func(role structs.PluginType) map[string]*api.CSIInfo {
		byNode := map[string]*api.CSIInfo{}
		for instance := range snap.Instances(plugin.ID, role) {
			alloc := present.InstanceAlloc(c, snap, instance)
			byNode[string(instance.Node)] = present.PluginInstance(instance, snap.Node(instance.Node), alloc)
			if alloc != nil && !shown[alloc.ID] {
				shown[alloc.ID] = true
				view.Allocations = append(view.Allocations, present.AllocStub(alloc))
			}
		}
		return byNode
	}
	view.Controllers, view.Nodes = instances(structs.PluginController), instances(structs.PluginNode)
	return view, nil
}
