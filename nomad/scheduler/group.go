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

func (p *planner) planGroup(group *workload.Group) {
	g := &groupPlanner{planner: p, group: group, rules: newRules(p.compiler, group), volumePlaces: map[*workload.VolumeRequest]*placeCounts{}}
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
		g.fill(o)
	}
}

func (g *groupPlanner) review(at slot) {
	last := g.jobAllocs.latest[at]
	if g.reviewDisplaced(at, last) {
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
	v := replacementOf(g.job, last)
	failed := v.closed || !v.due.IsZero()
	g.halted = g.halted || failed
	// A node that has no room for a system job must not hold up the others.
	if failed || !g.job.Type.OnEveryNode() {
		g.down++
	}
	if !v.closed && g.due(v.due) {
		g.empty = append(g.empty, opening{slot: at, previous: last, reschedules: v.reschedules(g.job, last, g.now)})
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
		g.plan.Update = append(g.plan.Update, m.ID)
		g.noteJob(g.job, node)
	case g.job.Type.OnEveryNode() && !takesSystemWork(g.snap, g.group, node):
		return
	default:
		g.outdated = append(g.outdated, m)
		return
	}
	if m.health != workload.Healthy || !g.steady(m.Allocation) {
		g.down++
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

// roll replaces outdated allocations, at the pace of the update block. One that
// does not work is replaced out of turn, which is how a corrected job goes on.
func (g *groupPlanner) roll() {
	limit := g.group.Update.MaxParallel
	unpaced := limit == 0 || g.job.Type.Finishes() || slices.ContainsFunc(g.outdated, g.blocksNewVersion)
	for _, m := range weakestFirst(g.outdated) {
		broken := m.health == workload.Unhealthy || !serving(m.Allocation) && m.health == ""
		if !unpaced && !broken && (g.halted || g.down >= limit) {
			continue
		}
		if g.replace(g.openingAfter(m.Allocation), reasonUpdated) || !serving(m.Allocation) {
			g.down++
		}
	}
}

// replace stops a slot's live allocation, but only if its replacement has somewhere to go.
func (g *groupPlanner) replace(o opening, reason string) bool {
	alloc := o.previous
	g.counts.add(alloc.GroupName, alloc.Node, -1)
	placed := g.place(o)
	g.counts.add(alloc.GroupName, alloc.Node, 1)
	if placed {
		g.stop(alloc, reason)
	}
	return placed
}

// blocksNewVersion reports whether the member shares a volume with its peers in a way
// that excludes the new version. No replacement could start until all had gone.
func (g *groupPlanner) blocksNewVersion(m member) bool {
	for _, old := range m.Group().Volumes {
		for _, request := range g.group.Volumes {
			shared := request.Type == workload.VolumeCSI && !request.PerAlloc && !request.Ephemeral()
			if shared && old.Type == workload.VolumeCSI && old.SourceFor(m.Index, m.ID) == request.Source && old.Access().Excludes(request.Access()) {
				return true
			}
		}
	}
	return false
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
