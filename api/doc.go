// Package api holds the JSON shapes of the HTTP API, and a client for it.
//
// The shapes are Nomad's, with Pannier's own fields after them. They are a
// promise: a field may be added, but never renamed or given a new meaning. The
// package imports nothing else of Pannier's and decides nothing.
package api
