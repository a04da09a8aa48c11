package scheduler

import (
	"cmp"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// A groupPlanner brings one group's slots to what the job asks for. It first
// sorts the slots by what they need, and then acts within the group's pace.
type groupPlanner struct {
	*planner
	group *workload.Group
	rules *rules

	// empty slots are filled at once. The allocations in leaving and outdated wait their turn.
	empty             []opening
	leaving, outdated []member
	// down counts the slots that have no healthy allocation and are not waiting their turn.
	down int
	// halted is true if the job's present version has proved unhealthy.
	halted bool
	// frozen is true if the deployment lets no allocation be replaced by the present version, and troubled if it has one that is unhealthy.
	frozen, troubled bool
	tally            *tally
	// slots are those that have been reviewed. placed holds the allocations that the plan gives them.
	slots  []slot
	placed map[slot]*workload.Allocation
	// noNodeFits is true once a slot found no node, and the next would fare no better.
	noNodeFits bool
	// missed is true once a search has met no node that fits.
	missed       bool
	volumePlaces map[*workload.VolumeRequest]*placeCounts
}

// An opening is a slot that needs an allocation.
type opening struct {
	slot
	// previous is nil if the slot has never been filled.
	previous    *workload.Allocation
	reschedules []workload.Reschedule
	fullPlaces  []structs.Topology
	// optional is true if the slot is filled well enough should no node be found.
	optional bool
	// standby asks for one, if the node can have it. prepared is the one that is to take the slot.
	standby, canary bool
	prepared        *workload.Allocation
}

// openingAfter returns the opening that a live allocation leaves.
func (g *groupPlanner) openingAfter(alloc *workload.Allocation) opening {
	return opening{slot: slotOf(alloc), previous: alloc, reschedules: replacement{}.reschedules(g.job, alloc, g.now)}
}

// A member is a live allocation, with its health as of this pass.
type member struct {
	*workload.Allocation
	health workload.Health
}

func (p *planner) newGroupPlanner(group *workload.Group) *groupPlanner {
	return &groupPlanner{
		planner: p, group: group, rules: newRules(p.compiler, group), volumePlaces: map[*workload.VolumeRequest]*placeCounts{},
		tally: &tally{}, placed: map[slot]*workload.Allocation{},
	}
}

func (p *planner) planGroup(group *workload.Group) {
	g := p.newGroupPlanner(group)
	canaries := g.canarySlots()
	if g.beginTally(canaries); g.tally.Promoted && g.deployment.Status == workload.DeploymentRunning && g.promoteCanaries(canaries) {
		return
	}
	if p.job.Type.OnEveryNode() {
		g.reviewNodes()
	} else {
		for index := range group.Count {
			g.review(slot{group: group.Name, index: index})
		}
	}
	g.migrate()
	g.roll()
	for _, o := range g.empty {
		if old := g.heldVersion(o.previous); old != nil {
			g.fillAsBefore(o, old)
		} else if o.previous != nil || !g.tally.AwaitsPromotion() {
			g.fill(o)
		}
	}
	for _, at := range canaries {
		if g.frozen {
			g.runCanary(at)
		}
	}
	g.endTally()
}

// beginTally reads what the deployment lets the group do.
func (g *groupPlanner) beginTally(canaries []slot) {
	d := g.deployment
	if !d.Active() && !d.Failing() {
		return
	}
	was := d.Groups[g.group.Name]
	if g.tally.Canaries, g.tally.Promoted, g.tally.DesiredCanaries = was.Canaries, was.Promoted, len(canaries); was.Promoted {
		g.tally.DesiredCanaries = was.DesiredCanaries
	}
	g.frozen = d.Status != workload.DeploymentRunning || g.tally.AwaitsPromotion()
	for _, last := range []map[slot]*workload.Allocation{g.jobAllocs.latest, g.jobAllocs.standbys} {
		for at, alloc := range last {
			g.troubled = g.troubled || at.group == g.group.Name && at.index < g.group.Count && g.troubleWith(alloc) != ""
		}
	}
	g.halted = g.troubled
}

func (g *groupPlanner) endTally() {
	if !g.follows() {
		return
	}
	g.tally.done, g.tallies[g.group.Name] = true, g.tally
	for _, at := range g.slots {
		g.countSlot(at)
	}
	if g.tally.Desired == 0 && len(g.slots) > 0 {
		g.tally.Desired, g.tally.done = len(g.slots), false
	}
}

func (g *groupPlanner) review(at slot) {
	last := g.jobAllocs.latest[at]
	if g.slots = append(g.slots, at); g.reviewDisplaced(at, last) || g.reviewData(at, last) {
		g.down++
		return
	}
	if last == nil || !last.Live() {
		g.reviewEmptySlot(at, last)
		return
	}
	g.growVolumes(last)
	node := g.snap.Node(last.Node)
	switch turn := g.turnToLeave(last, node); {
	case last.MoveWanted:
		g.evict(last, g.reasonToMove(last))
	case turn == leaveNow, turn == leaveInTurn && last.Status == workload.AllocUnknown:
		g.evict(last, reasonDrained)
	case last.Status == workload.AllocUnknown:
		g.reviewUnknown(last)
	case g.retryScratch(last):
		g.down++
	default:
		g.reviewMember(member{last, g.judge(last)}, node, turn == leaveInTurn)
	}
}

func (g *groupPlanner) reasonToMove(alloc *workload.Allocation) string {
	for claim := range g.snap.AllocClaims(alloc.ID) {
		if claim.Misplaced || g.snap.Volume(claim.Volume).Swapped().Closed {
			return reasonSwap
		}
		if a := g.snap.Attachment(claim.Volume, claim.Node); a != nil && (a.WriterWaits || a.Fenced) {
			return reasonReattach
		}
	}
	return reasonAsked
}

func (g *groupPlanner) reviewEmptySlot(at slot, last *workload.Allocation) {
	job := cmp.Or(g.heldVersion(last), g.job)
	v := replacementOf(job, last)
	failed := v.closed || !v.due.IsZero()
	g.halted = g.halted || failed
	// A node that has no room for a system job must not hold up the others.
	if failed || !g.job.Type.OnEveryNode() {
		g.down++
	}
	if !v.closed && g.due(v.due) {
		g.empty = append(g.empty, opening{slot: at, previous: last, reschedules: v.reschedules(job, last, g.now)})
	}
}

func (g *groupPlanner) reviewMember(m member, node *structs.Node, leaving bool) {
	switch {
	case leaving:
		g.leaving = append(g.leaving, m)
		return
	case current(g.job, m.Allocation):
		g.halted = g.halted || m.health == workload.Unhealthy
	case g.fitsInPlace(m.Allocation, node):
		g.updateInPlace(m.Allocation, node)
	case g.job.Type.OnEveryNode() && !takesSystemWork(g.snap, g.group, node):
		return
	default:
		g.outdated = append(g.outdated, m)
		return
	}
	if g.healthOf(m.Allocation) != workload.Healthy || !g.steady(m.Allocation) || g.job.Type.OnEveryNode() && !g.due(m.RunningSince.Add(g.group.Update.Stagger)) {
		g.down++
	}
}

// updateInPlace has the allocation prove itself again if it is unhealthy, or has other checks now.
func (g *groupPlanner) updateInPlace(alloc *workload.Allocation, node *structs.Node) {
	g.plan.Update, g.updated[alloc.ID] = append(g.plan.Update, alloc.ID), true
	g.noteJob(g.job, node)
	if health := g.healthOf(alloc); g.deployment != nil && (health == workload.Unhealthy || health != "" && !g.group.SameChecks(alloc.Group())) {
		g.giveVerdict(alloc, "")
	}
}

// fitsInPlace reports whether the allocation can take on the job's present version as it runs.
func (g *groupPlanner) fitsInPlace(alloc *workload.Allocation, node *structs.Node) bool {
	if g.job.NeedsRestart(alloc.Job, g.group.Name) || g.rules.excludes(node) != "" || !g.hasRoomFor(g.job, node) {
		return false
	}
	g.counts.add(alloc.GroupName, alloc.Node, -1)
	defer g.counts.add(alloc.GroupName, alloc.Node, 1)
	return g.rules.brokenDistinct(g.counts, node) == ""
}

// evict stops an allocation whether or not a replacement can be placed.
func (g *groupPlanner) evict(alloc *workload.Allocation, reason string) {
	g.stop(alloc, reason)
	g.down++
	// A system allocation that is drained has no other node to go to.
	if !g.job.Type.OnEveryNode() || takesSystemWork(g.snap, g.group, g.snap.Node(alloc.Node)) {
		g.empty = append(g.empty, g.openingAfter(alloc))
	}
}

// migrate moves allocations off draining nodes, at the pace of the migrate block.
func (g *groupPlanner) migrate() {
	idle := 0
	for _, m := range g.outdated {
		if !serving(m.Allocation) {
			idle++
		}
	}
	limit := g.group.Migrate.MaxParallel
	for _, m := range weakestFirst(g.leaving) {
		if limit == 0 || !serving(m.Allocation) || g.down+idle < limit {
			g.evict(m.Allocation, reasonDrained)
		}
	}
}

// replace stops a slot's live allocation, but only if its replacement has somewhere to go.
func (g *groupPlanner) replace(o opening, reason string) bool {
	alloc := o.previous
	g.counts.add(alloc.GroupName, alloc.Node, -1)
	placed := g.place(o)
	g.counts.add(alloc.GroupName, alloc.Node, 1)
	if placed && g.placed[o.slot] != nil { // else it has a standby
		g.stop(alloc, reason)
	}
	return placed
}

// weakestFirst puts the members whose loss costs least at the front.
func weakestFirst(members []member) []member {
	strength := func(m member) int {
		switch {
		case !serving(m.Allocation) || m.health == workload.Unhealthy:
			return 0
		case m.health == "":
			return 1
		}
		return 2
	}
	slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(strength(a), strength(b)) })
	return members
}
