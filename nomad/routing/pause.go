package routing

import (
	"context"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Pause has a node hold an allocation still, as wire.Pause describes.
func (rt *Router) Pause(ctx context.Context, node structs.NodeID, request *wire.PauseRequest) error {
	if why := rt.cannotPause(node); why != "" {
		return errs.Errorf(errs.Final, "%s", why)
	}
	_, err := callNode(ctx, rt, node, wire.Pause, request)
	return err
}

// Resume ends a pause, and says whether it held.
func (rt *Router) Resume(ctx context.Context, node structs.NodeID, request *wire.ResumeRequest) (*wire.ResumeReply, error) {
	if why := rt.cannotPause(node); why != "" {
		return &wire.ResumeReply{Broken: why}, nil
	}
	return callNode(ctx, rt, node, wire.Resume, request)
}

func (rt *Router) cannotPause(id structs.NodeID) string {
	if node := rt.server.Snapshot().Node(id); node != nil && !node.Has(structs.FeaturePause) {
		return "the agent of node " + id.Short() + " is too old to pause tasks: upgrade it"
	}
	return ""
}
