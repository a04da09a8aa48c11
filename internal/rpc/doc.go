// Package rpc carries calls between agents, and Raft, on one TCP port.
//
// A connection's first byte, inside TLS if that is on, picks Raft, a session or
// a session's bulk connection. Either end of a session may call the other. A call
// has a yamux stream to itself, so cancelling its context cancels the handler's.
//
// A Method goes on the session. A Stream, Duplex or Tunnel goes on the bulk
// connection, so that however much it carries, no heartbeat waits behind it. The end
// that dialled the session dials that too, when either end first needs it, and shows
// a secret that it was given on the session. It ends with the session.
//
// Nodes also call each other, at a port of their own: see PeerServer.
//
// Every error has a class. A handler's own crosses unchanged. Otherwise
// errs.Unavailable means that no handler ran, and errs.Uncertain
// that one may have.
package rpc
