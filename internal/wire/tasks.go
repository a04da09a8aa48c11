package wire

import (
	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/structs"
)

// These are a server's calls, for an operator.
const (
	RestartTasks rpc.Method[TasksRequest, Empty] = "Client.RestartTasks"
	SignalTasks  rpc.Method[TasksRequest, Empty] = "Client.SignalTasks"
	ChangeMeta   rpc.Method[MetaRequest, Meta]   = "Client.ChangeMeta"
)

// TasksRequest names one task of an allocation or, with none, all that run.
type TasksRequest struct {
	Alloc        structs.AllocID
	Task, Signal string
}

// MetaRequest sets the keys that it has, and unsets those that are nil. With none it only reads.
type MetaRequest struct{ Meta map[string]*string }

// Meta is a node's metadata, which is Dynamic over Static.
type Meta struct {
	Meta, Static map[string]string
	Dynamic      map[string]*string
}
