package nodes

import (
	"context"
	"time"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/routing"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// maxDrainWait is short, so that the node can tell a long drain from a lost server.
const maxDrainWait = 5 * time.Second

// handleDrains serves the calls by which a node drains itself before its agent stops.
func (s *Service) handleDrains() {
	identity := func(r *wire.DrainRequest) wire.Identity { return r.Identity }
	routing.NodeCall[wire.DrainRequest, wire.Empty]{Method: wire.Drain, Serve: tracked(s, (*tracker).drain), Identity: identity}.Handle(s.router)
	routing.NodeCall[wire.DrainRequest, wire.DrainReply]{Method: wire.AwaitDrain, Serve: tracked(s, (*tracker).awaitDrain), Identity: identity}.Handle(s.router)
}

func (t *tracker) drain(ctx context.Context, r *wire.DrainRequest) (*wire.Empty, error) {
	node, err := t.authenticate(r.Identity)
	if err != nil {
		return nil, err
	}
	if r.Shutdown {
		_, err = t.Commit(ctx, &state.BeginShutdown{Node: node.ID, Run: r.Identity.Run})
		return nil, err
	}
	drain := &structs.Drain{Deadline: r.Deadline, IgnoreSystemJobs: r.IgnoreSystemJobs}
	if err = workload.ValidateDrain(drain, nil); err == nil {
		_, err = t.Commit(ctx, &state.SetDrain{Node: node.ID, Drain: drain, Meta: map[string]string{"message": "shutting down"}})
	}
	return nil, err
}

func (t *tracker) awaitDrain(ctx context.Context, r *wire.DrainRequest) (*wire.DrainReply, error) {
	ctx, cancel := context.WithTimeout(ctx, maxDrainWait)
	defer cancel()
	for {
		watch := t.Snapshot().Watch()
		node, err := routing.Authenticate(watch.Snapshot, r.Identity)
		if err != nil {
			return nil, err
		}
		// The agent is about to stop, and cannot wait for the volumes on its disk to go.
		done := node.Drain == nil || watch.HasOnlyCopies(node) && scheduler.Emptied(watch.Snapshot, node)
		if done || watch.Wait(ctx) != nil {
			return &wire.DrainReply{Done: done}, nil
		}
	}
}
