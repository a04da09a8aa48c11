// Package nomad is the server: Raft and its state machine, the nodes' calls,
// heartbeats, and the loops that only the leader runs.
//
// A write returns once a quorum has it on disk and this server has applied it.
// Writes, and all else that needs the leader, fail with structs.ErrUnavailable
// on any other server: a node's call is forwarded, and an HTTP request tunnelled.
//
// The leader's loops and memory belong to one term. They start after every
// earlier entry has been applied, and have ended before the next term starts.
package nomad
