package restoreapi

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func startMove(c *rest.Call) (any, error) {
	var body api.MoveRequest
	if err := c.Decode(&body); err != nil {
		return nil, err
	}
	request := scheduler.MoveRequest{
		Key:    structs.ReplacementKey{Namespace: c.Namespace()},
		Volume: state.MovingVolume{ID: c.ID(), Class: body.Class, Plugin: structs.PluginID(body.PluginID), Secrets: body.Secrets, Size: body.CapacityBytes},
		Node:   structs.NodeID(body.NodeID), Only: body.Only, Caller: c.Caller(c.Namespace()),
		Limits: changed(structs.MoveLimits{MaxDowntime: structs.DefaultMaxDowntime}, body.MoveLimits),
	}
	if !body.DryRun {
		key, err := c.Server.Volumes.StartMove(c.Context, request)
		return moveWritten(c, key, err)
	}
	plan, err := c.Server.Volumes.PlanMove(request)
	if err != nil {
		return nil, err
	}
	view := moveOutline(c.Snapshot(), plan.Replacement)
	view.ID, view.Phase, view.Volumes = "", "", plannedParts(c.Snapshot(), plan)
	return view, nil
}

func changed(limits structs.MoveLimits, given api.MoveLimits) structs.MoveLimits {
	if given.Bandwidth != nil {
		limits.Bandwidth = *given.Bandwidth
	}
	if given.MaxDowntime != nil {
		limits.MaxDowntime = *given.MaxDowntime
	}
	return limits
}

func limitMove(c *rest.Call) (any, error) {
	var limits api.MoveLimits
	if err := c.Decode(&limits); err != nil {
		return nil, err
	}
	r, err := needMove(c.Snapshot(), keyOf(c))
	if err == nil {
		err = c.Server.Volumes.LimitMove(c.Context, r.Key, changed(r.Move.Limits, limits))
	}
	return moveWritten(c, keyOf(c), err)
}

func cancelMove(c *rest.Call) (any, error) {
	_, err := needMove(c.Snapshot(), keyOf(c))
	if err == nil {
		err = c.Server.Volumes.CancelReplacement(c.Context, keyOf(c))
	}
	return moveWritten(c, keyOf(c), err)
}

func needMove(snap *state.Snapshot, key structs.ReplacementKey) (*structs.Replacement, error) {
	r := snap.Replacement(key)
	if r == nil || r.Move == nil {
		return nil, rest.NotFound("move", key.ID)
	}
	return r, nil
}

func moveWritten(c *rest.Call, key structs.ReplacementKey, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	snap := c.Snapshot()
	c.SetIndex(snap.Index())
	return showMove(c, snap, key)
}

func getMove(c *rest.Call, snap *state.Snapshot) (any, error) { return showMove(c, snap, keyOf(c)) }

func showMove(c *rest.Call, snap *state.Snapshot, key structs.ReplacementKey) (any, error) {
	r, err := needMove(snap, key)
	if err != nil {
		return nil, err
	}
	return moveView(c, snap, r), nil
}

func listMoves(c *rest.Call, snap *state.Snapshot) (any, error) {
	return listing(snap, true, func(r *structs.Replacement) *api.Move { return moveView(c, snap, r) }).Page(c)
}

func moveOutline(snap *state.Snapshot, r *structs.Replacement) *api.Move {
	m := r.Move
	view := &api.Move{
		ID: r.Key.ID, Namespace: r.Key.Namespace, NodeID: string(m.Node), DrainedNodeID: string(m.Drain), Phase: string(r.Phase), Ended: r.Ended(), Error: r.Error,
		MoveLimits: api.MoveLimits{Bandwidth: new(m.Limits.Bandwidth), MaxDowntime: new(m.Limits.MaxDowntime)},
		StoppedAt:  m.StoppedAt, Keep: r.Keep, CreatedAt: r.CreatedAt, Since: r.Since, Indexes: present.Indexes(r.CreateIndex, r.ModifyIndex),
	}
	if node := snap.Node(m.Node); node != nil {
		view.NodeName = node.Info.Name
	}
	return view
}

func moveView(c *rest.Call, snap *state.Snapshot, r *structs.Replacement) *api.Move {
	view := moveOutline(snap, r)
	if view.Volumes = partViews(snap, r); r.Ended() {
		return view
	}
	step := snap.NextStep(r, c.Server.Cluster().Now())
	view.WaitsFor, view.Outrun = step.WaitsFor, step.Outrun
	if receiver := snap.Copier(r.CopierKey()); receiver != nil {
		if view.Round, view.ExpectedDowntime = len(receiver.Rounds), receiver.ExpectedDowntime(); receiver.OpenRound() > 0 {
			view.Progress = progress(c, snap, r)
		}
	}
	return view
}
