// Package overviewapi serves the dashboard's summaries.
package overviewapi

import (
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/structs/acl"
)

// Routes are this package's part of the API.
var Routes = []rest.Route{
	rest.At("GET /v1/overview", rest.Listed(rest.ListVolumes...), rest.Reading(getOverview)),
	rest.At("GET /v1/overview/volumes", rest.Listed(rest.ListVolumes...), rest.Reading(listOverviewVolumes)),
	rest.At("GET /v1/overview/nodes", rest.Scope(acl.Node, acl.Read), rest.Reading(listOverviewNodes)),
}
