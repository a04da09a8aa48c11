package routing

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
)

func TestAnElectionSpreadsTheNodesButNotTheControllers(t *testing.T) {
	plugins := []*structs.PluginInstance{{Role: structs.PluginNode}, {Role: structs.PluginController}}
	const nodes = 5000
	var tenths [10]int
	for i := range nodes {
		id := structs.NodeID(fmt.Sprint("node-", i))
		tenths[10*delayOf(id, slices.Values(plugins[:1]), nodes)/maxSpread]++
		must.Less(t, 3*time.Millisecond, delayOf(id, slices.Values(plugins[:1]), 3))
		must.Zero(t, delayOf(id, slices.Values(plugins), nodes))
	}
	must.Greater(t, nodes/20, slices.Min(tenths[:]))
}
