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
	rest.At("GET /v1/client/stats", rest.Scope(acl.Node, acl.Read), getHostStats).On(rest.OnLeaderOnly).OfOwnNode(),
	rest.At("GET /v1/client/metadata", readNode, readMeta).On(rest.OnLeaderOnly).OfOwnNode(),
	rest.At("PUT /v1/client/metadata", writeNode, applyMeta).On(rest.OnLeaderOnly).OfOwnNode(),
	rest.At("GET /v1/node/pools", rest.AnyToken, rest.Reading(listPools)),
	rest.At("PUT /v1/node/pools", rest.AnyToken, applyPool),
	rest.At("GET /v1/node/pool/{id}", rest.AnyToken, ofPool(getPool)),
	rest.At("PUT /v1/node/pool/{id}", rest.AnyToken, applyPool),
	rest.At("DELETE /v1/node/pool/{id}", rest.AnyToken, deletePool),
	rest.At("GET /v1/node/pool/{id}/nodes", readNode, ofPool(listPoolNodes)),
	rest.At("GET /v1/node/pool/{id}/jobs", rest.Listed(acl.ListJobs), ofPool(listPoolJobs)),
}
