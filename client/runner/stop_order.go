package runner

import (
	"path/filepath"
	"slices"

	"github.com/pannier-io/pannier/client/allocdir"
	"github.com/pannier-io/pannier/client/drivers"
)

// stopOrder picks the tasks that stop together. Poststop tasks run only after all of these.
var stopOrder = []func(*task) bool{leader, worker, sidecar}

func (t *task) stopRank() int {
	return max(0, slices.IndexFunc(stopOrder, func(picked func(*task) bool) bool { return picked(t) }))
}

// leaseOrder fits the order into the time that the servers allow for a lease's end.
func (t *task) leaseOrder() drivers.StopOrder {
	r, alloc := t.runner, t.runner.Alloc()
	order := drivers.StopOrder{Rank: t.stopRank(), Limit: t.killTimeout()}
	if len(r.tasks) > 1 {
		// No task can have this name.
		order.File = filepath.Join(r.host.TaskStateDir, string(r.id), allocdir.SharedName)
	}
	if slices.ContainsFunc(r.tasks, func(other *task) bool { return beforePoststop(other) && other.stopRank() < order.Rank }) {
		for _, config := range alloc.Group().Tasks {
			order.Limit = max(order.Limit, r.host.killTimeout(config))
		}
	}
	if alloc.LeaseStopTime > 0 {
		order.Limit = min(order.Limit, alloc.LeaseStopTime)
	}
	return order
}
