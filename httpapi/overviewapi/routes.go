// Package overviewapi serves the dashboard's summaries.
package overviewapi

import (
	"strings"

	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/structs/acl"
)

// Routes are this package's part of the API.
var Routes = []rest.Route{
	rest.At("GET /v1/overview", rest.Listed(rest.ListVolumes...), rest.Reading(getOverview)),
	rest.At("GET /v1/overview/safety", rest.Listed(rest.ListVolumes...), rest.Reading(getSafety)).On(rest.OnLeaderOnly),
	rest.At("GET /v1/overview/volumes", rest.Listed(rest.ListVolumes...), rest.Reading(listOverviewVolumes)),
	rest.At("GET /v1/overview/nodes", rest.Scope(acl.Node, acl.Read), rest.Reading(listOverviewNodes)),
}

// Rights returns the route that lists which of the writes a token may ask for, so that a page offers no others.
func Rights(routes []rest.Route) rest.Route {
	return rest.At("GET /v1/overview/rights", rest.AnyToken, func(c *rest.Call) (any, error) {
		allowed := []string{}
		for _, r := range routes {
			needs := r.Needs
			// These leave it to their handlers, or do not concern the namespace that was asked about.
			undecided := needs.Kind == rest.KindPublic || needs.Kind == rest.KindToken || len(needs.AnyOf) > 0 && !c.Rights.Allows(c.Namespace(), needs.AnyOf...)
			if !strings.HasPrefix(r.Pattern, "GET ") && !undecided && needs.MetBy(c.Rights, c.Namespace()) {
				allowed = append(allowed, r.Pattern)
			}
		}
		return allowed, nil
	})
}
