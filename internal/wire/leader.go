package wire

import (
	"context"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/structs"
)

// NextLeader is answered by the server that is asked, once it knows of a leader other than the caller's.
// It fails if that server has known of none for some seconds.
const NextLeader rpc.Method[LeaderRequest, LeaderReply] = "Node.NextLeader"

// LeaderRequest names the leader that a node knows of, if any.
type LeaderRequest struct {
	Node  structs.NodeID
	Known string
}

// LeaderReply holds the leader's RPC address.
type LeaderReply struct{ Address string }

// WatchLeader is rpc.Link.WatchLeader for a node.
func WatchLeader(ctx context.Context, link *rpc.Link, node structs.NodeID) {
	link.WatchLeader(ctx, func(ctx context.Context, server rpc.Target, known string) (string, error) {
		reply, err := NextLeader.Call(ctx, server, &LeaderRequest{Node: node, Known: known})
		if err != nil {
			return "", err
		}
		return reply.Address, nil
	})
}
