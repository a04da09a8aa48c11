package wire

import (
	"time"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/structs"
)

// A node watches these on a task's behalf. Their items are in the clear.
const (
	VariableWatch WatchKind[structs.Variable] = "variable"
	// VariablesWatch has those that the task may list, by a prefix. Only those that stand in for Consul's keys have their items.
	VariablesWatch WatchKind[[]*structs.Variable] = "variables"
)

// SignIdentity is a node's call, for one of its tasks.
const SignIdentity rpc.Method[SignRequest, SignReply] = "Node.SignIdentity"

// SignRequest names an identity that the task has.
type SignRequest struct {
	Identity   Identity
	Alloc      structs.AllocID
	Task, Name string
}

// SignReply holds a JSON web token. TTL is zero if it does not expire.
type SignReply struct {
	Token string
	TTL   time.Duration
}

// HeaderTaskAPI marks an HTTP request from a task's socket, which needs a token even where there are no ACLs.
const HeaderTaskAPI = "X-Pannier-Task-API"
