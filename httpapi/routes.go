package httpapi

import (
	"slices"

	"github.com/pannier-io/pannier/httpapi/aclapi"
	"github.com/pannier-io/pannier/httpapi/agentapi"
	"github.com/pannier-io/pannier/httpapi/backupapi"
	"github.com/pannier-io/pannier/httpapi/clusterapi"
	"github.com/pannier-io/pannier/httpapi/eventapi"
	"github.com/pannier-io/pannier/httpapi/jobapi"
	"github.com/pannier-io/pannier/httpapi/namespaceapi"
	"github.com/pannier-io/pannier/httpapi/nodeapi"
	"github.com/pannier-io/pannier/httpapi/overviewapi"
	"github.com/pannier-io/pannier/httpapi/repositoryapi"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/httpapi/restoreapi"
	"github.com/pannier-io/pannier/httpapi/searchapi"
	"github.com/pannier-io/pannier/httpapi/serviceapi"
	"github.com/pannier-io/pannier/httpapi/taskapi"
	"github.com/pannier-io/pannier/httpapi/variableapi"
	"github.com/pannier-io/pannier/httpapi/volumeapi"
)

// routes returns the whole API. docs/api.md lists the same rows.
func routes(events *eventapi.Feed) []rest.Route {
	all := slices.Concat(
		volumeapi.Routes,
		repositoryapi.Routes,
		backupapi.Routes,
		restoreapi.Routes,
		overviewapi.Routes,
		jobapi.Routes,
		taskapi.Routes,
		nodeapi.Routes,
		serviceapi.Routes,
		variableapi.Routes,
		namespaceapi.Routes,
		searchapi.Routes,
		eventapi.Routes(events),
		aclapi.Routes,
		clusterapi.Routes,
		agentapi.Routes,
	)
	return append(all, overviewapi.Rights(all))
}
