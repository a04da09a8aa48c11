package scheduler

import (
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// allocCounts counts a job's live allocations as a plan takes shape: by group, and under "" all together.
type allocCounts struct {
	snap   *state.Snapshot
	groups map[string]*groupCounts
}

type groupCounts struct {
	nodes map[structs.NodeID]int
	// values has the attributes that have been asked for. It is kept up to date, as each slot asks again.
	values map[string]map[string]int
}

func newAllocCounts(snap *state.Snapshot) *allocCounts {
	return &allocCounts{snap, map[string]*groupCounts{}}
}

func (c *allocCounts) of(group string) *groupCounts {
	if c.groups[group] == nil {
		c.groups[group] = &groupCounts{map[structs.NodeID]int{}, map[string]map[string]int{}}
	}
	return c.groups[group]
}

func (c *allocCounts) add(group string, node structs.NodeID, n int) {
	for _, counts := range []*groupCounts{c.of(""), c.of(group)} {
		counts.nodes[node] += n
		for attribute, values := range counts.values {
			c.addValue(values, attribute, node, n)
		}
	}
}

func (c *allocCounts) addValue(values map[string]int, attribute string, id structs.NodeID, n int) {
	if node := c.snap.Node(id); node != nil {
		if value, set := workload.ResolveOn(node, attribute); set {
			values[value] += n
		}
	}
}

func (c *allocCounts) onNode(group string, node structs.NodeID) int { return c.of(group).nodes[node] }

// byValue counts by the nodes' value of the attribute. The result follows later changes.
func (c *allocCounts) byValue(group, attribute string) map[string]int {
	counts := c.of(group)
	if counts.values[attribute] == nil {
		counts.values[attribute] = map[string]int{}
		for node, n := range counts.nodes {
			c.addValue(counts.values[attribute], attribute, node, n)
		}
	}
	return counts.values[attribute]
}
