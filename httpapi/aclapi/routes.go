// Package aclapi serves ACL policies and tokens.
package aclapi

import "github.com/pannier-io/pannier/httpapi/rest"

// Routes are this package's part of the API.
var Routes = []rest.Route{
	rest.At("PUT /v1/acl/bootstrap", rest.Public, withACLs(bootstrapACL)),
	rest.At("GET /v1/acl/policies", rest.AnyToken, withACLs(rest.Reading(listPolicies))),
	rest.At("GET /v1/acl/policy/self", rest.AnyToken, withACLs(rest.Reading(listPolicies))),
	rest.At("GET /v1/acl/policy/{id}", rest.AnyToken, withACLs(rest.Reading(getPolicy))),
	rest.At("PUT /v1/acl/policy/{id}", rest.Management, withACLs(applyPolicy)),
	rest.At("DELETE /v1/acl/policy/{id}", rest.Management, withACLs(deletePolicy)),
	rest.At("GET /v1/acl/tokens", rest.Management, withACLs(rest.Reading(listTokens))),
	rest.At("PUT /v1/acl/token", rest.Management, withACLs(putToken)),
	rest.At("GET /v1/acl/token/{id}", rest.AnyToken, withACLs(rest.Reading(getToken))),
	rest.At("PUT /v1/acl/token/{id}", rest.Management, withACLs(putToken)),
	rest.At("DELETE /v1/acl/token/{id}", rest.Management, withACLs(deleteToken)),
}
