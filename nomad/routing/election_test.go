package routing

import (
	"fmt"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func withLease(length time.Duration) iter.Seq[*workload.Allocation] {
	job := &workload.Job{Groups: []*workload.Group{{Name: "db", StopOnClientAfter: length}}}
	return slices.Values([]*workload.Allocation{{GroupName: "db", Job: job}})
}

func TestAnElectionSpreadsTheNodesButNotTheControllers(t *testing.T) {
	plugins := []*structs.PluginInstance{{Role: structs.PluginNode}, {Role: structs.PluginController}}
	const nodes = 5000
	var tenths [10]int
	for i := range nodes {
		node := &structs.Node{ID: structs.NodeID(fmt.Sprint("node-", i))}
		tenths[10*delayOf(node, slices.Values(plugins[:1]), withLease(0), nodes)/maxSpread]++
		must.Less(t, 3*time.Millisecond, delayOf(node, slices.Values(plugins[:1]), withLease(0), 3))
		must.Zero(t, delayOf(node, slices.Values(plugins), withLease(0), nodes))
	}
	must.Greater(t, nodes/20, slices.Min(tenths[:]))
}

func TestALeaseThatOnlyALeaderRenewsDoesNotWaitItsTurn(t *testing.T) {
	node := &structs.Node{ID: "a", Witnesses: &structs.Witnesses{Wanted: []structs.NodeID{"b"}}}
	delay := func() time.Duration {
		return delayOf(node, slices.Values([]*structs.PluginInstance{}), withLease(5*time.Second), 5000)
	}
	must.Zero(t, delay())
	node.Witnesses.Voters = node.Witnesses.Wanted
	must.Positive(t, delay())
}
