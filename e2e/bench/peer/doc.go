// Peer measures a handover and a drain on two binaries that take Nomad's agent
// files and speak its HTTP API, and prints the figures side by side.
//
// Each run has network, PID and mount namespaces of its own, and so has each host
// in it: no agent can reach anything outside, and nothing is left running. Both
// binaries get the same files, requests and provider. It needs root and iproute2.
package main
