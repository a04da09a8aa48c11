package httpapi

import (
	"iter"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func allocID(a *workload.Allocation) string { return string(a.ID) }

func allocListing(rows func(state.Page) iter.Seq[*workload.Allocation]) listing[workload.Allocation, api.AllocStub] {
	return listing[workload.Allocation, api.AllocStub]{rows: rows, id: allocID, view: allocStub}
}

func listAllocs(c *call, snap *state.Snapshot) (any, error) {
	list := allocListing(snap.Allocs)
	list.namespace = func(a *workload.Allocation) string { return a.Namespace }
	return list.page(c)
}

// alloc finds the URL's allocation in any namespace. One that the token cannot read does not exist.
func (c *call) alloc(snap *state.Snapshot) (*workload.Allocation, error) {
	alloc := snap.Alloc(structs.AllocID(c.id()))
	if alloc == nil || !c.may(alloc.Namespace) && !c.readsJobs(alloc.Namespace) {
		return nil, notFound("alloc", c.id())
	}
	return alloc, c.require(alloc.Namespace, c.route.needs.anyOf...)
}

func getAlloc(c *call, snap *state.Snapshot) (any, error) {
	alloc, err := c.alloc(snap)
	if err != nil {
		return nil, err
	}
	view := allocView(alloc)
	for claim := range snap.AllocClaims(alloc.ID) {
		view.Claims = append(view.Claims, claimView(claim))
	}
	view.Steps = c.allocSteps(snap, alloc.ID)
	return view, nil
}

// allocSteps returns the allocation's own unfinished steps and, while it has yet to mount a volume, those ahead of it.
func (c *call) allocSteps(snap *state.Snapshot, id structs.AllocID) (steps []*api.PendingStep) {
	for claim := range snap.AllocClaims(id) {
		if claim.Settled() && claim.Mounted {
			continue
		}
		queued := claim.State <= structs.ClaimTaken && !claim.Ready
		for _, step := range stepViews(claim.Volume, c.explain(snap, claim.Volume).Steps) {
			if queued || step.AllocID == string(id) || step.AllocID == "" && step.NodeID == string(claim.Node) {
				steps = append(steps, step)
			}
		}
	}
	return steps
}

func stopAlloc(c *call) (any, error) {
	alloc, err := c.alloc(c.snapshot())
	if err != nil {
		return nil, err
	}
	result, err := c.server.Jobs.StopAlloc(c.ctx, alloc.ID)
	if err != nil {
		return nil, err
	}
	c.setIndex(result.Index)
	return &api.AllocStopReply{EvalID: string(result.Eval), Index: result.Index}, nil
}
