// Package provider plays a cluster's storage provider in tests. It stands
// between the agents and the built-in plugin, so the volumes are real, and sees
// every call from every node on one clock. It delays, holds and fails calls on
// request, and notes each rule of CSI that the orchestrator breaks.
//
// Volumes are known by the name under which they were created.
package provider
