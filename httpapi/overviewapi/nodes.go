package overviewapi

import (
	"encoding/hex"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func listOverviewNodes(c *rest.Call, snap *state.Snapshot) (any, error) {
	status, err := c.Params.ChoiceOrNone("status", string(structs.NodeReady), string(structs.NodeDown))
	if err != nil {
		return nil, err
	}
	search, plugin := requestedText(c), structs.PluginID(c.Params.Get("plugin_id"))
	return rest.Listing[structs.Node, api.OverviewNode]{Rows: rest.Whole(snap.NodesByName()), ID: present.NodeID, Place: namePlace, View: func(n *structs.Node) *api.OverviewNode {
		if status != "" && string(n.Status) != status || !search.isIn(string(n.ID), n.Info.Name, n.Info.Address) ||
			plugin != "" && snap.Instance(plugin, structs.PluginNode, n.ID) == nil {
			return nil
		}
		return &api.OverviewNode{NodeStub: *present.NodeStub(n), Plugins: nodePlugins(c, snap, n)}
	}}.Page(c)
}

// namePlace orders nodes by name. It is also a page's token, and so has to fit a header.
func namePlace(n *structs.Node) string {
	return hex.EncodeToString([]byte(n.Info.Name)) + "." + string(n.ID)
}

func nodePlugins(c *rest.Call, snap *state.Snapshot, node *structs.Node) []api.NodePlugin {
	attached := map[structs.PluginID]int{}
	for attachment := range snap.NodeAttachments(node.ID) {
		if c.ReadsVolumes(attachment.Volume.Namespace) {
			attached[attachment.Plugin]++
		}
	}
	plugins := []api.NodePlugin{}
	for instance := range snap.NodeInstances(node.ID) {
		if info := present.PluginInstance(instance, node, nil); info.NodeInfo != nil {
			plugins = append(plugins, api.NodePlugin{
				ID: info.PluginID, Healthy: info.Healthy, HealthDescription: info.HealthDescription,
				Attached: attached[instance.Plugin], MaxVolumes: info.NodeInfo.MaxVolumes,
			})
		}
	}
	return plugins
}
