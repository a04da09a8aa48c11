package scheduler

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	// maxReasons bounds what an evaluation says of one group, and maxJobReasons of all together.
	maxReasons, maxJobReasons = 256, 2048
	// maxReasonLength is for a reason that quotes the job.
	maxReasonLength = 256
)

// rejections holds why one slot found no node.
type rejections struct {
	evaluated           int
	filtered, exhausted map[string]int
	// obstacles rule out every node.
	obstacles []string
}

func (t *rejections) filter(reason string) {
	t.filtered = counted(t.filtered, reason, t.filtered[reason]+1, maxReasons)
}
func (t *rejections) exhaust(reason string) {
	t.exhausted = counted(t.exhausted, reason, t.exhausted[reason]+1, maxReasons)
}

func counted(counts map[string]int, reason string, n, limit int) map[string]int {
	if counts == nil {
		counts = map[string]int{}
	}
	if len(counts) < limit || counts[reason] > 0 {
		counts[reason] = n
	}
	return counts
}

func (g *groupPlanner) leaveUnplaced(t *rejections) {
	u := g.unplaced[g.group.Name]
	if u == nil {
		u = &workload.Unplaced{}
		g.unplaced[g.group.Name] = u
	}
	// A service's slots each try the same nodes, and a system job's each try another.
	merge := func(a, b int) int { return max(a, b) }
	if g.job.Type.OnEveryNode() {
		merge = func(a, b int) int { return a + b }
	}
	limit := min(maxReasons, maxJobReasons/len(g.job.Groups))
	u.Count++
	u.NodesEvaluated = merge(u.NodesEvaluated, t.evaluated)
	for _, reason := range slices.Sorted(maps.Keys(t.filtered)) {
		u.Filtered = counted(u.Filtered, reason, merge(u.Filtered[reason], t.filtered[reason]), limit)
	}
	for _, reason := range slices.Sorted(maps.Keys(t.exhausted)) {
		u.Exhausted = counted(u.Exhausted, reason, merge(u.Exhausted[reason], t.exhausted[reason]), limit)
	}
	for _, obstacle := range t.obstacles {
		if len(u.Obstacles) < limit && !slices.Contains(u.Obstacles, obstacle) {
			u.Obstacles = append(u.Obstacles, obstacle)
			u.Filtered = counted(u.Filtered, obstacle, max(1, len(g.nodes())), limit)
		}
	}
}

// recordEvals answers the job's pending evaluations, and keeps its blocked one
// true. A pass that finds the same obstacles as the last writes nothing.
func (p *planner) recordEvals() {
	var pending []*workload.Evaluation
	var blocked *workload.Evaluation
	for eval := range p.snap.OpenEvals(p.key) {
		if eval.Status == workload.EvalBlocked {
			blocked = eval
		} else {
			pending = append(pending, eval)
		}
	}
	slices.SortFunc(pending, func(a, b *workload.Evaluation) int { return cmp.Compare(b.CreateIndex, a.CreateIndex) })
	if len(p.plan.Place) > 0 {
		p.linkPlacements(append(slices.Clone(pending), blocked)[0])
	}
	if p.unfinished {
		return
	}
	next := p.updateBlocked(blocked)
	size := sizeOfUnplaced(p.unplaced)
	for i, eval := range pending {
		if p.cost.size += size; i > 0 && p.cost.size > maxPlanSize {
			p.continueLater()
			break
		}
		done := *eval
		done.Status, done.Unplaced, done.Blocked = workload.EvalComplete, p.unplaced, next
		if p.deployment.Active() {
			done.Deployment = p.deployment.ID
		}
		p.plan.Evals = append(p.plan.Evals, &done)
	}
}

// linkPlacements names the evaluation that the placements came of. If nobody asked for them, it makes one.
func (p *planner) linkPlacements(eval *workload.Evaluation) {
	if eval == nil {
		eval = p.job.NewEval(structs.EvalID(p.newID()), p.trigger(p.snap.Alloc(p.plan.Place[0].Previous)))
		eval.Status = workload.EvalComplete
		p.plan.Evals = append(p.plan.Evals, eval)
	}
	for _, alloc := range p.plan.Place {
		alloc.Eval = eval.ID
	}
}

func (p *planner) trigger(previous *workload.Allocation) workload.Trigger {
	switch {
	case previous == nil || previous.Status == workload.AllocLost || previous.Status == workload.AllocUnknown:
		return workload.TriggerNodeUpdate
	case previous.Status == workload.AllocFailed:
		return workload.TriggerAllocFailure
	case !current(p.job, previous):
		return workload.TriggerRollingUpdate
	case slices.ContainsFunc(p.plan.Stop, func(stop state.Stop) bool { return stop.Reason == reasonDrained }):
		return workload.TriggerNodeDrain
	}
	return workload.TriggerQueuedAllocs
}

// updateBlocked returns the ID of the job's blocked evaluation after this pass, or "". old may be nil.
func (p *planner) updateBlocked(old *workload.Evaluation) structs.EvalID {
	var next workload.Evaluation
	switch {
	case old == nil && len(p.unplaced) == 0:
		return ""
	case old == nil:
		next = *p.job.NewEval(structs.EvalID(p.newID()), workload.TriggerQueuedAllocs)
	case maps.EqualFunc(old.Unplaced, p.unplaced, sameReasons):
		return old.ID
	default:
		next = *old
	}
	p.plan.Evals = append(p.plan.Evals, &next)
	if len(p.unplaced) == 0 {
		next.Status, next.Description, next.Unplaced = workload.EvalComplete, "", nil
		if len(p.plan.Place) == 0 {
			next.Status, next.Description = workload.EvalCanceled, "nothing is left to place"
		}
		return ""
	}
	p.reportContention(next.Unplaced)
	next.Status, next.Description, next.Unplaced = workload.EvalBlocked, "waits to place the remaining allocations", p.unplaced
	return next.ID
}

// sameReasons leaves out the counts of nodes, or each node that joined would rewrite every blocked evaluation.
func sameReasons(a, b *workload.Unplaced) bool {
	sameKeys := func(a, b map[string]int) bool { return maps.EqualFunc(a, b, func(int, int) bool { return true }) }
	return a.Count == b.Count && sameKeys(a.Filtered, b.Filtered) && sameKeys(a.Exhausted, b.Exhausted)
}

// reportContention tells each held volume who waits for it, unless the job's evaluation had said so already.
func (p *planner) reportContention(known map[string]*workload.Unplaced) {
	for _, c := range p.contended {
		if u := known[c.group]; (u == nil || u.Filtered[c.obstacle] == 0) && !slices.Contains(p.plan.Contended, c.volume) {
			p.plan.Contended = append(p.plan.Contended, c.volume)
		}
	}
}
