// Package e2e holds the tests that drive the real binary: several agents as
// processes, real mounts, and a provider that misbehaves on request. They start
// their clusters with package harness.
package e2e
