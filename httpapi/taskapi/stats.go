package taskapi

import (
	"slices"

	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/internal/wire"
)

func getStats(c *rest.Call) (any, error) {
	alloc, err := present.FindAlloc(c, c.Snapshot())
	if err != nil {
		return nil, err
	} else if alloc.Status.Terminal() {
		return present.AllocStats(nil), nil
	}
	stats, err := present.Measure(c, alloc.Node, wire.StatsRequest{Alloc: alloc.ID})
	if err != nil {
		return nil, err
	}
	only := c.Params.Get("task")
	return present.AllocStats(slices.DeleteFunc(stats.Tasks, func(t wire.TaskStats) bool { return only != "" && t.Task != only })), nil
}
