package overviewapi

import (
	"encoding/hex"
	"iter"
	"strings"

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
	query := state.NodeQuery{Status: structs.NodeStatus(status), Plugin: structs.PluginID(c.Params.Get("plugin_id")), Text: requestedText(c)}
	return rest.Listing[structs.Node, api.OverviewNode]{
		Rows: func(page state.Page) iter.Seq[*structs.Node] {
			query.FromName, query.FromID = parseNamePlace(page.FromID)
			return snap.FindNodes(query, page)
		},
		ID: func(n *structs.Node) string { return n.Info.Name }, Place: namePlace,
		View: func(n *structs.Node) *api.OverviewNode {
			return &api.OverviewNode{NodeStub: *present.NodeStub(n), Plugins: nodePlugins(c, snap, n)}
		},
	}.Page(c)
}

// namePlace orders nodes by name. It is also a page's token, and so has to fit a header.
func namePlace(n *structs.Node) string {
	return hex.EncodeToString([]byte(n.Info.Name)) + "." + string(n.ID)
}

// parseNamePlace returns no ID for a place that namePlace did not give.
func parseNamePlace(place string) (name string, id structs.NodeID) {
	encoded, node, _ := strings.Cut(place, ".")
	decoded, err := hex.DecodeString(encoded)
	if err != nil {
		return "", ""
	}
	return string(decoded), structs.NodeID(node)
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
