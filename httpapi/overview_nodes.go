package httpapi

import (
	"encoding/hex"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func listOverviewNodes(c *call, snap *state.Snapshot) (any, error) {
	status, err := c.choiceOrNone("status", string(structs.NodeReady), string(structs.NodeDown))
	if err != nil {
		return nil, err
	}
	search, plugin := c.searchText(), structs.PluginID(c.params.Get("plugin_id"))
	return listing[structs.Node, api.OverviewNode]{rows: whole(snap.NodesByName()), id: nodeID, place: namePlace, view: func(n *structs.Node) *api.OverviewNode {
		if status != "" && string(n.Status) != status || !search.isIn(string(n.ID), n.Info.Name, n.Info.Address) ||
			plugin != "" && snap.Instance(plugin, structs.PluginNode, n.ID) == nil {
			return nil
		}
		return &api.OverviewNode{NodeStub: *nodeStub(n), Plugins: c.nodePlugins(snap, n)}
	}}.page(c)
}

// namePlace orders nodes by name. It is also a page's token, and so has to fit a header.
func namePlace(n *structs.Node) string {
	return hex.EncodeToString([]byte(n.Info.Name)) + "." + string(n.ID)
}

func (c *call) nodePlugins(snap *state.Snapshot, node *structs.Node) []api.NodePlugin {
	attached := map[structs.PluginID]int{}
	for attachment := range snap.NodeAttachments(node.ID) {
		if c.readsVolumes(attachment.Volume.Namespace) {
			attached[attachment.Plugin]++
		}
	}
	plugins := []api.NodePlugin{}
	for instance := range snap.NodeInstances(node.ID) {
		if info := instanceView(instance, node, nil); info.NodeInfo != nil {
			plugins = append(plugins, api.NodePlugin{
				ID: info.PluginID, Healthy: info.Healthy, HealthDescription: info.HealthDescription,
				Attached: attached[instance.Plugin], MaxVolumes: info.NodeInfo.MaxVolumes,
			})
		}
	}
	return plugins
}
