// Package rpc carries calls between agents, and Raft, on one TCP port.
//
// A connection's first byte, inside TLS if that is on, picks Raft or a session.
// Either end of a session may call the other. A call has a yamux stream to
// itself, so cancelling its context cancels the handler's.
//
// Every error has a class. A handler's own crosses unchanged. Otherwise
// structs.ErrUnavailable means that no handler ran, and structs.ErrUncertain
// that one may have.
package rpc
