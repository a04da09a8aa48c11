// Package agent puts a running agent together: a server, a client or both,
// behind one HTTP API, with one log, one set of certificates and one registry
// of metrics. It decides nothing about jobs or volumes.
//
// Start leaves nothing behind if it fails. Stop waits for every part, and leaves
// tasks running and volumes mounted, unless the agent is a development one.
// Agents run only on Linux.
package agent
