// Package nodeapi serves nodes.
package nodeapi

import (
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/structs/acl"
)

var (
	readNode  = rest.Scope(acl.Node, acl.Read)
	writeNode = rest.Scope(acl.Node, acl.Write)
)

// Routes are this package's part of the API.
var Routes = []rest.Route{
	rest.At("GET /v1/nodes", readNode, rest.Reading(listNodes)),
	rest.At("GET /v1/node/{id}", readNode, rest.Reading(getNode)),
	rest.At("GET /v1/node/{id}/allocations", readNode, rest.Reading(listNodeAllocs)),
	rest.At("PUT /v1/node/{id}/drain", writeNode, drainNode),
	rest.At("PUT /v1/node/{id}/eligibility", writeNode, setEligibility),
	rest.At("PUT /v1/node/{id}/out-of-service", writeNode, setOutOfService(true)),
	rest.At("DELETE /v1/node/{id}/out-of-service", writeNode, setOutOfService(false)),
	rest.At("PUT /v1/node/{id}/purge", writeNode, purgeNode),
}
