// Package cluster runs real agents as processes on loopback, for tests, the
// demo and benchmarks.
//
// Each agent lives on a Host: an address, and mount and PID namespaces whose init
// is the calling program. Powering a host off ends its tasks and mounts as a
// power cut would, and so does the end of the calling program, however it ends.
// That program must call RunIfHost first, and then enter a sandbox.
package cluster
