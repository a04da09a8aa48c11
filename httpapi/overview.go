package httpapi

import (
	"cmp"
	"slices"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

const (
	maxTroubles = 20
	// slowStep is how long a step may be under way before it is worth a look.
	slowStep = 30 * time.Second
)

func getOverview(c *call, snap *state.Snapshot) (any, error) {
	states := c.volumeStates(snap)
	view := &api.Overview{Now: time.Now(), Volumes: states.count(c.lists), DownNodes: c.downNodes(snap, states)}
	troubles := c.troubles(states, view.Now)
	shown := troubles[:min(len(troubles), maxTroubles)]
	view.Troubles, view.MoreTroubles = each(shown, trouble.view), len(troubles)-len(shown)
	return view, nil
}

type trouble struct {
	volume structs.VolumeKey
	step   structs.PendingStep
}

func (t trouble) view() *api.Trouble {
	return &api.Trouble{Namespace: t.volume.Namespace, VolumeID: t.volume.ID, Step: stepView(t.volume, t.step)}
}

func (c *call) troubles(states *volumeStates, now time.Time) (troubles []trouble) {
	for key := range states.unfinished {
		if !c.asks(key.Namespace) || !c.readsVolumes(key.Namespace) || len(states.steps(key)) == 0 {
			continue
		}
		steps := states.steps(key)
		if step := slices.MinFunc(steps, byUrgency); slices.ContainsFunc(steps, structs.PendingStep.Stuck) || now.Sub(step.Since) > slowStep {
			troubles = append(troubles, trouble{key, step})
		}
	}
	slices.SortFunc(troubles, func(a, b trouble) int {
		return cmp.Or(byUrgency(a.step, b.step), a.step.Since.Compare(b.step.Since), placeOf(a.volume).compare(placeOf(b.volume)))
	})
	return troubles
}

func placeOf(key structs.VolumeKey) position { return position{key.Namespace, key.ID} }

func byUrgency(a, b structs.PendingStep) int { return cmp.Compare(rank(a), rank(b)) }

// rank puts causes before the waits that follow from them, and last what only waits for the volume's users.
func rank(s structs.PendingStep) int {
	switch {
	case s.Failing():
		return 0
	case s.Deferred:
		return 4
	case s.Step == structs.StepClaim:
		return 3
	case s.Stuck():
		return 1
	}
	return 2
}

// downNodes says no more of a node than its volumes' own explanations do.
func (c *call) downNodes(snap *state.Snapshot, states *volumeStates) []*api.DownNode {
	views := []*api.DownNode{}
	for node := range where(snap.Nodes(state.Page{}), func(n *structs.Node) bool { return n.Status == structs.NodeDown }) {
		view := &api.DownNode{ID: string(node.ID), Name: node.Info.Name, Since: node.StatusSince}
		for attachment := range snap.NodeAttachments(node.ID) {
			key := attachment.Volume
			if !c.asks(key.Namespace) || !c.readsVolumes(key.Namespace) {
				continue
			}
			view.Volumes++
			for _, step := range states.steps(key) {
				if step.Node == node.ID {
					view.Fence = sooner(view.Fence, stepView(key, step).Fence)
				}
			}
		}
		if view.Volumes > 0 {
			views = append(views, view)
		}
	}
	return views
}

func sooner(a, b *api.Fence) *api.Fence {
	if a == nil || b != nil && b.Ground != "" && (a.Ground == "" || b.At.Before(a.At)) {
		return b
	}
	return a
}
