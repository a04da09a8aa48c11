package overviewapi

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/parse/agentconfig"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func BenchmarkOverviewOf100000Volumes(b *testing.B) {
	store, index := state.NewStore(), uint64(0)
	apply := func(command state.Command) {
		index++
		_, err := store.Apply(index, time.Now(), command)
		must.NoError(b, err)
	}
	apply(&state.RegisterNode{Node: "node", Plugins: []*structs.PluginInstance{
		{Plugin: "disks", Role: structs.PluginNode, Healthy: true, NodeInfo: &structs.NodePluginInfo{ExternalNodeID: "host"}},
	}})
	for i := range 100_000 {
		id := fmt.Sprintf("volume-%06d", i)
		apply(&state.PutVolume{Order: structs.VolumeOrder{Spec: structs.VolumeSpec{
			Namespace: structs.DefaultNamespace, ID: id, Name: id, ExternalID: id, Settings: structs.VolumeSettings{Plugin: "disks"},
			Capabilities: []structs.Capability{{AccessMode: structs.AccessModes[0], AttachmentMode: structs.FileSystem}},
		}}})
	}
	agent := &rest.Agent{Config: agentconfig.Default(), Server: nomadtest.Server(b)}
	for query, read := range map[string]rest.Reader{
		"counts": getOverview, "per_page=50": listOverviewVolumes, "search=099999": listOverviewVolumes, "state=in-use": listOverviewVolumes,
	} {
		b.Run(query, func(b *testing.B) {
			c := rest.NewCall(agent, rest.Listed(rest.ListVolumes...), httptest.NewRecorder(), httptest.NewRequestWithContext(b.Context(), http.MethodGet, "/?namespace=*&"+query, nil))
			must.NoError(b, c.Authorize())
			for b.Loop() {
				_, err := read(c, store.Snapshot().Watch().Snapshot)
				must.NoError(b, err)
			}
		})
	}
}
