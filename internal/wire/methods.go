package wire

import (
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/structs"
)

// A node calls these on any server, which forwards them to the leader. All may
// be repeated. A wrong secret gets errs.Denied. Servers call a node back on the
// session of its latest call.
const (
	Register  rpc.Method[RegisterRequest, HeartbeatReply]  = "Node.Register"
	Heartbeat rpc.Method[HeartbeatRequest, HeartbeatReply] = "Node.Heartbeat"
	Sync      rpc.Method[SyncRequest, SyncReply]           = "Node.Sync"
	Report    rpc.Method[ReportRequest, Empty]             = "Node.Report"
	Usage     rpc.Method[UsageRequest, Empty]              = "Node.Usage"
	Renew     rpc.Method[RenewRequest, RenewReply]         = "Node.RenewCertificate"
	// Watch is called through a Watcher.
	Watch rpc.Method[WatchRequest, WatchReply] = "Node.Watch"
)

// HTTP is a connection to the leader's HTTP API, through any server. It is
// closed when the leader changes.
const HTTP rpc.Tunnel = "Server.HTTP"

// Servers call these on a node. A Stream or Duplex needs only its line here and its handler on the node.
const (
	Controller rpc.Method[structs.ControllerCall, structs.ControllerResult] = "Client.Controller"
	NodeExpand rpc.Method[structs.NodeExpandCall, Empty]                    = "Client.NodeExpand"
	Logs       rpc.Stream[LogsRequest, LogFrame]                            = "Client.Logs"
	// ListFiles gives a folder's entries by name, and StatFile gives one item.
	ListFiles rpc.Stream[FileRequest, FileInfo] = "Client.ListFiles"
	StatFile  rpc.Stream[FileRequest, FileInfo] = "Client.StatFile"
	// ReadFile starts with an empty frame, once the file is open.
	ReadFile rpc.Stream[ReadFileRequest, LogFrame] = "Client.ReadFile"
	// Exec first answers with Ready, and starts the command at the first input, which may be empty.
	Exec rpc.Duplex[ExecRequest, ExecInput, ExecOutput] = "Client.Exec"
)
