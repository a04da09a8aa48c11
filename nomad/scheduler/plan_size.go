package scheduler

import (
	"github.com/pannier-io/pannier/structs/workload"
)

// What one pass may do. A job that needs more gets another at once.
const (
	// maxPlacements bounds the volumes that a pass makes, binds or grows, and the placements of all but a large job.
	maxPlacements = 256
	// maxPlanSize bounds placements and evaluations in bytes, well within a Raft entry.
	maxPlanSize = 4 << 20
	// maxStops is for a system job, which can have more allocations than any count allows.
	maxStops = 50_000
)

// These are no less than the bytes in an entry, without names.
const (
	allocSize, portSize, reasonSize = 640, 96, 16
	// rowSize is for a reschedule, a topology, or the claim that applying the entry writes.
	rowSize = 512
)

// planCost is what a plan has taken so far.
type planCost struct{ size, nodesRead int }

// full reports whether the plan has room for no more placements. Each pass reads all of the job's slots, so
// it may read as many nodes too. A job then takes the same few passes at any count, and holds up no other for much longer.
func (p *planner) full() bool {
	supplied := len(p.plan.Provision) + len(p.plan.Bind)
	room := len(p.plan.Place)+supplied < maxPlacements || supplied < maxPlacements && p.cost.nodesRead < totalCount(p.job)
	if room && p.cost.size < maxPlanSize {
		return false
	}
	p.continueLater()
	return true
}

func totalCount(job *workload.Job) (total int) {
	for _, group := range job.Groups {
		total += group.Count
	}
	return total
}

// pay counts a placement towards the plan's cost.
func (s *search) pay(alloc *workload.Allocation) {
	read := max(s.rejections.evaluated, sampleSize)
	if s.rules.readEveryNode() {
		read += len(s.nodes())
	}
	// A spread goes over its targets as over so many nodes.
	for _, spread := range s.rules.spreads {
		read += len(spread.Targets) / sampleSize
	}
	s.cost.nodesRead += read * (1 + (len(s.rules.distincts)+len(s.rules.spreads))/sampleSize)
	s.cost.size += allocSize + len(alloc.Namespace) + len(alloc.JobID) + len(alloc.GroupName) + len(alloc.NodeName) +
		rowSize*(len(s.volumes)+len(alloc.Reschedules)+len(alloc.FullPlaces))
	for _, port := range alloc.Ports {
		s.cost.size += portSize + len(port.Label)
	}
}

func sizeOfUnplaced(groups map[string]*workload.Unplaced) (size int) {
	for _, u := range groups {
		for _, reasons := range []map[string]int{u.Filtered, u.Exhausted} {
			for reason := range reasons {
				size += reasonSize + len(reason)
			}
		}
		for _, obstacle := range u.Obstacles {
			size += reasonSize + len(obstacle)
		}
	}
	return size
}
