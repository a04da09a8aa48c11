// Package taskapi serves what only an allocation's node has, such as its logs.
package taskapi

import (
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/structs/acl"
)

// Routes are this package's part of the API.
var Routes = []rest.Route{
	rest.At("GET /v1/client/fs/logs/{id}", rest.Own(acl.ReadLogs, acl.ReadFS), streamLogs),
}
