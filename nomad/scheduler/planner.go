package scheduler

import (
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Why allocations are stopped.
const (
	reasonJobStopped   = "the job was stopped"
	reasonNotNeeded    = "the job no longer needs it"
	reasonUpdated      = "the job was updated"
	reasonDrained      = "its node is being drained"
	reasonAsked        = "an operator stopped it"
	reasonReattach     = "its volume has to be attached anew, as when a writer needs it where it is read-only"
	reasonReplaced     = "it was replaced while its node was down, and the replacement is kept"
	reasonOriginalKept = "the allocation that it replaced is back, and is kept"
	reasonNoRoom       = "the provider had no room for its scratch volume"
	reasonNewClass     = "the class of its scratch volume was corrected"
	reasonReverted     = "the job was reverted with its data"
	reasonNoSnapshot   = "its volumes could not be snapshotted, so the old version goes on"
	reasonSwap         = "its volume is being given another disk"
)

// A planner makes one pass over one job.
type planner struct {
	*round
	outcome
	key structs.JobKey
	// job is nil if it has been purged.
	job       *workload.Job
	jobAllocs *jobAllocs
	counts    *allocCounts
	compiler  *compiler
	cost      planCost
	// stopping marks the allocations that the plan stops.
	stopping  map[structs.AllocID]bool
	unplaced  map[string]*workload.Unplaced
	contended []contention
	// unsupplied slots are placed last, and orders are finished once each of those has reserved its node.
	unsupplied []unsupplied
	reserved   map[structs.NodeID][]reservation
	orders     []func()
	rollout
	// unfinished is true if the job needs another pass at once, and its evaluations must wait for that.
	unfinished bool
}

func (r *round) planJob(key structs.JobKey) outcome { return r.newPlanner(key, r.snap.Job(key)).pass() }

func (r *round) newPlanner(key structs.JobKey, job *workload.Job) *planner {
	return &planner{
		round: r, outcome: outcome{plan: &state.Plan{Job: key}},
		key: key, job: job, jobAllocs: newJobAllocs(r.snap, key), counts: newAllocCounts(r.snap), compiler: &compiler{job: job},
		stopping: map[structs.AllocID]bool{}, unplaced: map[string]*workload.Unplaced{},
		reserved: map[structs.NodeID][]reservation{},
	}
}

func (p *planner) pass() outcome {
	p.stopUnwanted()
	if p.job != nil {
		p.plan.JobIndex = p.job.ModifyIndex
		p.beginRollout()
		for _, group := range p.job.Groups {
			if p.job.WantsAllocs() && group.Count > 0 {
				p.planGroup(group)
			}
		}
		p.supplySlots()
		p.planLaunch()
		p.concludeRollout()
	}
	p.stopUnkept()
	p.markOverdue()
	p.recordEvals()
	if p.plan.Empty() {
		p.plan = nil
	}
	return p.outcome
}

// stopUnwanted stops the allocations that the job has no slot for, and counts the rest.
func (p *planner) stopUnwanted() {
	for _, alloc := range p.jobAllocs.all {
		if !alloc.Live() || alloc.Standby {
			continue
		}
		p.counts.add(alloc.GroupName, alloc.Node, 1)
		switch {
		case alloc.Canary:
		case len(p.plan.Stop) == maxStops && (p.job == nil || p.job.Stop):
			p.continueLater()
		case p.job == nil || p.job.Stop:
			p.stop(alloc, reasonJobStopped)
		case isDisplaced(alloc) && hasSlotFor(p.job, alloc):
			p.counts.add(alloc.GroupName, alloc.Node, -1) // its replacement counts for its slot
		case !p.jobAllocs.isCurrent(p.job, alloc):
			p.stop(alloc, reasonNotNeeded)
		}
	}
}

// stopUnkept stops the standbys and the canaries that no group has found a use for.
func (p *planner) stopUnkept() {
	for _, alloc := range p.jobAllocs.all {
		if alloc.Beside() && alloc.Live() && !p.kept[alloc.ID] && !p.stopping[alloc.ID] {
			p.stop(alloc, reasonNotNeeded)
		}
	}
}

func (p *planner) stop(alloc *workload.Allocation, reason string) {
	migrating := reason == reasonNoSnapshot || reason == reasonDrained || reason == reasonAsked || reason == reasonReattach || reason == reasonSwap
	p.plan.Stop = append(p.plan.Stop, state.Stop{Alloc: alloc.ID, Reason: reason, Migrating: migrating})
	if p.stopping[alloc.ID] = true; !alloc.Standby {
		p.counts.add(alloc.GroupName, alloc.Node, -1)
	}
}

// due reports whether the time has come, and if not asks to be woken then.
func (p *planner) due(at time.Time) bool {
	if at.After(p.now) {
		p.wakeAt(at)
		return false
	}
	return true
}

func (p *planner) continueLater() {
	p.unfinished = true
	p.wakeAt(p.now)
}
