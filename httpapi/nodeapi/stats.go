package nodeapi

import (
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/internal/wire"
)

func getHostStats(c *rest.Call) (any, error) {
	id, err := askedNode(c, "")
	if err != nil {
		return nil, err
	}
	stats, err := present.Measure(c, id, wire.StatsRequest{Host: true})
	if err != nil {
		return nil, err
	}
	return present.HostStats(stats.Host), nil
}
