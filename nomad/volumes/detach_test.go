package volumes

import (
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func TestANodesNameWinsOverAnothersIDPrefix(t *testing.T) {
	key, store := structs.VolumeKey{Namespace: structs.DefaultNamespace, ID: "data"}, state.NewStore()
	plugin := &structs.PluginInstance{Plugin: "disks", Role: structs.PluginNode}
	mount := structs.MountReport{Claim: structs.ClaimKey{Volume: key, Alloc: "1"}, Plugin: "disks", ExternalID: "data", ExternalNodeID: "x"}
	for index, cmd := range []state.Command{
		&state.RegisterNode{Node: "0000", Info: structs.NodeInfo{Name: "db"}, Plugins: []*structs.PluginInstance{plugin}},
		&state.PutVolume{Order: structs.VolumeOrder{Spec: structs.VolumeSpec{
			Namespace: key.Namespace, ID: key.ID, Settings: structs.VolumeSettings{Plugin: "disks"},
			Capabilities: []structs.Capability{{AccessMode: structs.SingleNodeWriter, AttachmentMode: structs.FileSystem}},
		}}},
		&state.StartEpoch{},
		&state.RegisterNode{Node: "db17", Info: structs.NodeInfo{Name: "web"}, Mounts: []structs.MountReport{mount}},
	} {
		_, err := store.Apply(uint64(index+1), time.Unix(1, 0), cmd)
		must.NoError(t, err)
	}
	for word, want := range map[string]structs.NodeID{"db": "", "00": "", "db1": "db17", "web": "db17"} {
		got, err := findUser(store.Snapshot(), key, word)
		must.NoError(t, err)
		must.Eq(t, want, got, must.Sprint(word))
	}
}
