package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// reviewUnknown is for the last allocation of a slot, which waits for its node. No update stops it, and
// the job's present version says how long it waits.
func (g *groupPlanner) reviewUnknown(alloc *workload.Allocation) {
	if !g.job.Type.OnEveryNode() {
		g.down++
	}
	node := g.snap.Node(alloc.Node)
	if !g.awaitNode(alloc, node) || whyNotReplaced(g.snap, g.job, alloc, node) != "" {
		return
	}
	g.counts.add(alloc.GroupName, alloc.Node, -1)
	record := workload.Reschedule{At: g.now, Alloc: alloc.ID, Node: alloc.Node}
	g.empty = append(g.empty, opening{slot: slotOf(alloc), previous: alloc, reschedules: append(slices.Clone(attemptsUsed(g.group, alloc, node)), record)})
}

// awaitNode expires an unknown allocation when its time is up. It reports whether its node is down, and it has time left.
func (g *groupPlanner) awaitNode(alloc *workload.Allocation, node *structs.Node) bool {
	switch {
	case node.Status != structs.NodeDown:
		g.await(topic{any: anyNode}) // it may go down again before it reports
	case !g.due(node.StatusSince.Add(g.group.LostAfter)):
		return true
	case alloc.Disconnected || !g.group.NoReplacement:
		g.plan.Expire = append(g.plan.Expire, alloc.ID)
	}
	return false
}

// attemptsUsed returns the reschedules that counted when the allocation's node went down.
func attemptsUsed(group *workload.Group, alloc *workload.Allocation, node *structs.Node) []workload.Reschedule {
	return recentReschedules(group.Reschedule, &workload.Allocation{Reschedules: alloc.Reschedules, EndedAt: node.StatusSince})
}

// whyNotReplaced says why no other allocation may run beside an unknown one, or returns "".
func whyNotReplaced(snap *state.Snapshot, job *workload.Job, alloc *workload.Allocation, node *structs.Node) string {
	group := job.Group(alloc.GroupName)
	switch policy := group.Reschedule; {
	case job.Type.OnEveryNode():
		return "it belongs to that node"
	case group.NoReplacement:
		return "the job says replace = false"
	case group.KeepsDisk() || alloc.Group().KeepsDisk():
		return "its sticky disk is there"
	case !policy.Unlimited && len(attemptsUsed(group, alloc, node)) >= policy.Attempts:
		return "its reschedule block allows no more attempts"
	}
	for claim := range snap.AllocClaims(alloc.ID) {
		if request := alloc.Group().Volume(claim.Block); claim.Access.Excludes(claim.Access) && (request == nil || !request.Ephemeral()) {
			return fmt.Sprintf("it keeps volume %q", claim.Volume.ID)
		}
	}
	return ""
}

// reviewDisplaced sees to a slot's allocations that were replaced while they were unknown. last may be nil.
// It reports whether one of them gets the slot back, after which the slot needs another pass.
func (g *groupPlanner) reviewDisplaced(at slot, last *workload.Allocation) (reinstated bool) {
	for _, original := range g.jobAllocs.displaced[at] {
		node := g.snap.Node(original.Node)
		leaves := original.MoveWanted || g.turnToLeave(original, node) != stay
		switch {
		case !leaves && original.Status == workload.AllocUnknown:
			g.awaitNode(original, node)
		case !leaves && !reinstated && g.prefersOriginal(original, last):
			g.reinstate(original, last)
			reinstated = true
		default:
			g.counts.add(original.GroupName, original.Node, 1)
			g.stop(original, reasonReplaced)
		}
	}
	return reinstated
}

func (g *groupPlanner) reinstate(original, last *workload.Allocation) {
	r := state.Reinstatement{Alloc: original.ID}
	if last != nil {
		if r.InPlaceOf = last.ID; last.Live() {
			g.stop(last, reasonOriginalKept)
		}
	}
	g.counts.add(original.GroupName, original.Node, 1)
	g.plan.Reinstate = append(g.plan.Reinstate, r)
}

// prefersOriginal is the reconcile key, for an original whose node has reported. The replacement may be nil.
func (g *groupPlanner) prefersOriginal(original, replacement *workload.Allocation) bool {
	outdated := func(alloc *workload.Allocation) bool { return g.job.NeedsRestart(alloc.Job, g.group.Name) }
	switch {
	case replacement == nil || replacement.Status == workload.AllocUnknown:
		return true
	case !replacement.Live():
		workDone := g.job.Type.Finishes() && replacement.Status == workload.AllocComplete && !replacement.Stopped
		return !workDone
	case outdated(original) && !outdated(replacement), g.group.Reconcile == workload.KeepReplacement:
		return false
	case g.group.Reconcile == workload.KeepOriginal:
		return true
	case serving(original) != serving(replacement):
		return serving(original)
	case g.group.Reconcile == workload.LongestRunning:
		return !original.RunningSince.After(replacement.RunningSince)
	}
	// Each node is scored as it would be for a slot that is empty.
	g.counts.add(replacement.GroupName, replacement.Node, -1)
	defer g.counts.add(replacement.GroupName, replacement.Node, 1)
	score := g.scorer(g.rules)
	return score(g.snap.Node(original.Node)) >= score(g.snap.Node(replacement.Node))
}

// explainUnknown says how long the last allocation of a slot waits, and what would end that.
func (s *summarizer) explainUnknown(alloc *workload.Allocation) {
	node, group := s.snap.Node(alloc.Node), s.job.Group(alloc.GroupName)
	if node.Status != structs.NodeDown {
		s.wait("%s waits for word from node %s, which is back", describe(alloc), alloc.NodeName)
		return
	}
	until := "until that is back"
	if !group.NoReplacement {
		until = "until " + node.StatusSince.Add(group.LostAfter).UTC().Format(time.RFC3339)
	}
	if why := whyNotReplaced(s.snap, s.job, alloc, node); why != "" {
		until += ", and is not replaced, as " + why
	}
	s.wait("%s waits for node %s %s; `alloc stop` or `node out-of-service` ends the wait", describe(alloc), alloc.NodeName, until)
}
