package routing

import (
	"cmp"
	"context"
	"hash/crc32"
	"iter"
	"time"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// After an election every node calls at once, and unfinished releases would wait behind them all.
// So a server spreads its nodes over spreadPerNode each, and over maxSpread at most.
const (
	spreadPerNode = time.Millisecond
	maxSpread     = time.Second
)

// delayOf returns how long after an election the node is served, as one of so many.
// The controllers go first, and so does a lease that no witness renews, as the election has used up much of it.
func delayOf(node *structs.Node, plugins iter.Seq[*structs.PluginInstance], allocs iter.Seq[*workload.Allocation], nodes int) time.Duration {
	for instance := range plugins {
		if instance.Role == structs.PluginController {
			return 0
		}
	}
	if !node.Witnessed() {
		for alloc := range allocs {
			if alloc.Group().StopOnClientAfter > 0 {
				return 0
			}
		}
	}
	spread := min(time.Duration(nodes)*spreadPerNode, maxSpread)
	return spread * time.Duration(crc32.ChecksumIEEE([]byte(node.ID))) >> 32
}

// awaitTurn waits until the node's delay has passed since the election.
func (rt *Router) awaitTurn(ctx context.Context, id structs.NodeID, elected time.Time) {
	passed := max(time.Since(elected), 0)
	if passed >= maxSpread {
		return
	}
	nodes := max(rt.routes.count(), int(rt.watchers.Load()))
	snap := rt.server.Snapshot()
	node := cmp.Or(snap.Node(id), &structs.Node{ID: id})
	select {
	case <-time.After(delayOf(node, snap.NodeInstances(id), snap.NodeAllocs(id), nodes) - passed):
	case <-ctx.Done():
	}
}

func (rt *Router) nextLeader(ctx context.Context, r *wire.LeaderRequest) (*wire.LeaderReply, error) {
	if err := checkCertificate(rt.server.Snapshot(), rpc.Caller(ctx).CertifiedNode(), r.Node); err != nil {
		return nil, err
	}
	rt.watchers.Add(1)
	defer rt.watchers.Add(-1)
	for ctx.Err() == nil {
		var now leader.Remote
		if err := rt.server.WithLeader(ctx, func(t leader.Term) error {
			now = leader.Remote{Address: rt.tunnels.Addr().String(), Since: t.Start(), Context: t.Context()}
			return nil
		}, func(l leader.Remote) error { now = l; return nil }); err != nil {
			return nil, err
		}
		if now.Address != r.Known {
			rt.awaitTurn(ctx, r.Node, now.Since)
			return &wire.LeaderReply{Address: now.Address}, nil
		}
		select {
		case <-now.Context.Done():
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}
