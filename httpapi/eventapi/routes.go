// Package eventapi streams applied entries as events.
package eventapi

import "github.com/pannier-io/pannier/httpapi/rest"

// Routes returns this package's part of the API.
func Routes(f *Feed) []rest.Route {
	return []rest.Route{rest.At("GET /v1/event/stream", rest.AnyToken, f.stream).On(rest.OnCaughtUp)}
}
