// Package aclapi serves ACL policies, roles and tokens.
package aclapi

import (
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
)

// Routes are this package's part of the API.
var Routes = []rest.Route{
	rest.At("PUT /v1/acl/bootstrap", rest.Public, withACLs(bootstrapACL)),
	rest.At("GET /v1/acl/policies", rest.AnyToken, withACLs(rest.Reading(listPolicies))),
	rest.At("GET /v1/acl/policy/self", rest.AnyToken, withACLs(rest.Reading(listPolicies))),
	rest.At("GET /v1/acl/policy/{id}", rest.AnyToken, withACLs(rest.Reading(getPolicy))),
	rest.At("PUT /v1/acl/policy/{id}", rest.Management, withACLs(applyPolicy)),
	rest.At("DELETE /v1/acl/policy/{id}", rest.Management, withACLs(deletePolicy)),
	rest.At("GET /v1/acl/roles", rest.AnyToken, withACLs(rest.Reading(listRoles))),
	rest.At("PUT /v1/acl/role", rest.Management, withACLs(putRole)),
	rest.At("GET /v1/acl/role/{id}", rest.AnyToken, withACLs(rest.Reading(getRole((*state.Snapshot).Role)))),
	rest.At("GET /v1/acl/role/name/{id}", rest.AnyToken, withACLs(rest.Reading(getRole((*state.Snapshot).RoleNamed)))),
	rest.At("PUT /v1/acl/role/{id}", rest.Management, withACLs(putRole)),
	rest.At("DELETE /v1/acl/role/{id}", rest.Management, withACLs(deleteRole)),
	rest.At("GET /v1/acl/tokens", rest.Management, withACLs(rest.Reading(listTokens))),
	rest.At("PUT /v1/acl/token", rest.Management, withACLs(putToken)),
	rest.At("GET /v1/acl/token/{id}", rest.AnyToken, withACLs(rest.Reading(getToken))),
	rest.At("PUT /v1/acl/token/{id}", rest.Management, withACLs(putToken)),
	rest.At("DELETE /v1/acl/token/{id}", rest.Management, withACLs(deleteToken)),
}
