package jobapi

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func listAllocs(c *rest.Call, snap *state.Snapshot) (any, error) {
	list := present.AllocListing(snap, state.AllocQuery{})
	list.Namespace = func(a *workload.Allocation) string { return a.Namespace }
	return list.Page(c)
}

func getAlloc(c *rest.Call, snap *state.Snapshot) (any, error) {
	alloc, err := present.FindAlloc(c, snap)
	if err != nil {
		return nil, err
	}
	view := present.Alloc(c, alloc)
	for claim := range snap.AllocClaims(alloc.ID) {
		view.Claims = append(view.Claims, present.Claim(claim))
	}
	view.Steps = allocSteps(c, snap, alloc.ID)
	return view, nil
}

// allocSteps returns the allocation's own unfinished steps and, while it has yet to mount a volume, those ahead of it.
func allocSteps(c *rest.Call, snap *state.Snapshot, id structs.AllocID) (steps []*api.PendingStep) {
	for claim := range snap.AllocClaims(id) {
		if claim.Settled() && claim.Mounted {
			continue
		}
		queued := claim.State <= structs.ClaimTaken && !claim.Ready
		for _, step := range present.Steps(claim.Volume, present.Explain(c.Server, snap, claim.Volume).Steps) {
			if queued || step.AllocID == string(id) || step.AllocID == "" && step.NodeID == string(claim.Node) {
				steps = append(steps, step)
			}
		}
	}
	return steps
}

func stopAlloc(c *rest.Call) (any, error) {
	alloc, err := present.FindAlloc(c, c.Snapshot())
	if err != nil {
		return nil, err
	}
	result, err := c.Server.Jobs.StopAlloc(c.Context, alloc.ID)
	if err != nil {
		return nil, err
	}
	c.SetIndex(result.Index)
	return &api.AllocStopReply{EvalID: string(result.Eval), Index: result.Index}, nil
}
