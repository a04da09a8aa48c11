// Package searchapi finds objects by the start of their ID.
package searchapi

import "github.com/pannier-io/pannier/httpapi/rest"

// Routes are this package's part of the API.
var Routes = []rest.Route{
	rest.At("PUT /v1/search", rest.AnyToken, rest.Reading(search)),
}
