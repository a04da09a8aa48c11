// Package nomad is the server: it owns Raft, its state machine and this server's terms as leader.
// Each subject is a package below it, listed in subjects.go.
//
// A write returns once a quorum has it on disk and this server has applied it.
// Writes, and all else that needs the leader, fail with errs.Unavailable
// on any other server: a node's call is forwarded, and an HTTP request tunnelled.
//
// The leader's loops and memory belong to one term. They start after every
// earlier entry has been applied, and have ended before the next term starts.
package nomad
