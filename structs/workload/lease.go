package workload

import (
	"cmp"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/driverconfig"
)

// MaxLeaseStopTime is how long an allocation's tasks have to stop, all together, at the end of its lease.
const MaxLeaseStopTime = 3 * time.Second

// LongestKillTimeout is that of the task that may take longest to stop.
func (g *Group) LongestKillTimeout() (longest time.Duration) {
	for _, task := range g.Tasks {
		longest = max(longest, task.KillTimeout)
	}
	return longest
}

// LeaseStopTimeOn returns the LeaseStopTime of an allocation that is placed on the node.
func (g *Group) LeaseStopTimeOn(node *structs.Node) time.Duration {
	if g.StopOnClientAfter <= 0 || !node.Has(structs.FeatureShortLeaseStop) {
		return 0
	}
	return min(g.LongestKillTimeout(), MaxLeaseStopTime)
}

// LeaseOn returns the promise that the group's tasks would keep if they were placed on the node.
func (g *Group) LeaseOn(node *structs.Node) structs.Lease {
	return g.lease(node, g.LeaseStopTimeOn(node))
}

// Lease returns the promise that the allocation's tasks keep on its node.
func (a *Allocation) Lease(node *structs.Node) structs.Lease {
	return a.Group().lease(node, a.LeaseStopTime)
}

func (g *Group) lease(node *structs.Node, stopTime time.Duration) structs.Lease {
	if g.StopOnClientAfter <= 0 {
		return structs.Lease{}
	}
	lease := structs.Lease{After: g.StopOnClientAfter, StopTime: cmp.Or(stopTime, g.LongestKillTimeout())}
	for _, task := range g.Tasks {
		// Nothing ends a container of Podman's if its supervisor and its guard are both killed.
		lease.NeedsDetach = lease.NeedsDetach || task.Driver == driverconfig.DriverPodman || task.Driver == DriverDocker && !node.Has(structs.FeatureLeaseGuard)
	}
	return lease
}
