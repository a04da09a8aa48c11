package overviewapi

import (
	"cmp"
	"slices"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

const maxProblems = 20

func getOverview(c *rest.Call, snap *state.Snapshot) (any, error) {
	states, unfinished := newVolumeStates(c.Server, snap), snap.Changing()
	view := &api.Overview{Now: time.Now(), Volumes: states.count(unfinished, c.Lists), DownNodes: downNodes(c, snap, states)}
	problems := findProblems(c, states, unfinished)
	shown := problems[:min(len(problems), maxProblems)]
	view.Troubles, view.MoreTroubles = present.Each(shown, problem.view), len(problems)-len(shown)
	return view, nil
}

type problem struct {
	volume structs.VolumeKey
	step   structs.PendingStep
}

func (t problem) view() *api.Trouble {
	return &api.Trouble{Namespace: t.volume.Namespace, VolumeID: t.volume.ID, Step: present.Step(t.volume, t.step)}
}

func findProblems(c *rest.Call, states *volumeStates, unfinished []structs.VolumeKey) (problems []problem) {
	for _, key := range unfinished {
		if !c.Asks(key.Namespace) || !c.ReadsVolumes(key.Namespace) {
			continue
		}
		if stuck := slices.Collect(rest.Where(slices.Values(states.steps(key)), structs.PendingStep.Stuck)); len(stuck) > 0 {
			problems = append(problems, problem{key, slices.MinFunc(stuck, byUrgency)})
		}
	}
	slices.SortFunc(problems, func(a, b problem) int {
		return cmp.Or(byUrgency(a.step, b.step), a.step.Since.Compare(b.step.Since), a.volume.Compare(b.volume))
	})
	return problems
}

func byUrgency(a, b structs.PendingStep) int { return cmp.Compare(rank(a), rank(b)) }

// rank puts causes before the waits that follow from them, and last what only waits for the volume's users.
func rank(s structs.PendingStep) int {
	switch {
	case s.Failing():
		return 0
	case s.Deferred:
		return 3
	case s.Step == structs.StepClaim:
		return 2
	}
	return 1
}

// downNodes says no more of a node than its volumes' own explanations do.
func downNodes(c *rest.Call, snap *state.Snapshot, states *volumeStates) []*api.DownNode {
	views := []*api.DownNode{}
	for node := range snap.DownNodes() {
		view := &api.DownNode{ID: string(node.ID), Name: node.Info.Name, Since: node.StatusSince}
		for attachment := range snap.NodeAttachments(node.ID) {
			key := attachment.Volume
			if !c.Asks(key.Namespace) || !c.ReadsVolumes(key.Namespace) {
				continue
			}
			view.Volumes++
			for _, step := range states.steps(key) {
				if step.Node != node.ID {
					continue
				}
				if wait := (problem{key, step}).view(); wait.Step.Fence != nil {
					if view.Fence = Sooner(view.Fence, wait.Step.Fence); len(view.Waits) < maxProblems {
						view.Waits = append(view.Waits, wait)
					}
				}
			}
		}
		if view.Volumes > 0 {
			views = append(views, view)
		}
	}
	return views
}

func Sooner(a, b *api.Fence) *api.Fence {
	if a == nil || b != nil && b.Ground != "" && (a.Ground == "" || b.At.Before(a.At)) {
		return b
	}
	return a
}
