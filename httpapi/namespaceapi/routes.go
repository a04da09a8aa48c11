// Package namespaceapi serves namespaces.
package namespaceapi

import "github.com/pannier-io/pannier/httpapi/rest"

// Routes are this package's part of the API.
var Routes = []rest.Route{
	rest.At("GET /v1/namespaces", rest.AnyToken, rest.Reading(listNamespaces)),
	rest.At("GET /v1/namespace/{id}", rest.AnyToken, rest.Reading(getNamespace)),
	rest.At("PUT /v1/namespace", rest.Management, applyNamespace),
	rest.At("PUT /v1/namespace/{id}", rest.Management, applyNamespace),
	rest.At("DELETE /v1/namespace/{id}", rest.Management, deleteNamespace),
}
