package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// rollout is what a pass knows of the job's deployment, and has planned towards it.
type rollout struct {
	// deployment is nil if the version has none. It may be yet to be stored.
	deployment *workload.Deployment
	// preview plans the whole update at once, and for no node to see.
	preview bool
	// reverts holds, for each slot whose data is being or has been brought back for this version, the backup.
	reverts map[slot]*structs.Backup

	// kept marks the standbys and canaries that go on, and updated the allocations that take on the version as they run.
	kept, updated map[structs.AllocID]bool
	verdicts      map[structs.AllocID]workload.Health
	tallies       map[string]*tally
}

// A tally is how one group's slots stand once the plan is applied.
type tally struct {
	workload.GroupDeployment
	// done is true if every slot is healthy in the new version, and restoring while a slot waits for its data.
	done, restoring bool
	// trouble is about the first allocation that is unhealthy, and hopeless about the first that no time would mend.
	trouble, hopeless string
}

func (p *planner) beginRollout() {
	p.kept, p.updated, p.verdicts, p.tallies = map[structs.AllocID]bool{}, map[structs.AllocID]bool{}, map[structs.AllocID]workload.Health{}, map[string]*tally{}
	if p.preview || p.snap.Format() < 2 {
		return
	}
	if p.reverts = revertsOf(p.snap, p.job); p.job.HasDeployment() {
		if p.deployment = p.snap.DeploymentOf(p.job); p.deployment == nil {
			p.deployment = p.job.NewDeployment()
		}
	}
}

func revertsOf(snap *state.Snapshot, job *workload.Job) map[slot]*structs.Backup {
	reverts := map[slot]*structs.Backup{}
	for b := range snap.UpdateBackups(job.Key()) {
		if b.Update.RevertIndex == job.ModifyIndex || b.Update.Restoring() {
			reverts[slot{group: b.Manifest.Group, index: b.Manifest.Index}] = b
		}
	}
	return reverts
}

// follows reports whether the deployment's row can still change. One that has failed may yet prove stable.
func (p *planner) follows() bool {
	return p.deployment.Active() || p.deployment.Failing() && !p.deployment.Rejected
}

// troubleWith says what is wrong with an allocation of the present version, or returns "". It may be nil.
func (p *planner) troubleWith(alloc *workload.Allocation) string {
	switch {
	case alloc == nil || !current(p.job, alloc) || alloc.Prepared && alloc.Live():
		return ""
	case hasFailed(alloc):
		return describeFailure(alloc)
	case alloc.Live() && p.healthOf(alloc) == workload.Unhealthy:
		return describeLateness(alloc)
	}
	return ""
}

func describeFailure(alloc *workload.Allocation) string {
	if alloc.Standby {
		return fmt.Sprintf("%s could not be prepared, so its predecessor was not stopped%s", describe(alloc), lastWord(alloc))
	}
	return fmt.Sprintf("%s has ended (%s)%s", describe(alloc), alloc.Status, lastWord(alloc))
}

func describeLateness(alloc *workload.Allocation) string {
	return describe(alloc) + " was not healthy by its deadline" + lastWord(alloc)
}

// lastWord returns the latest event that may say why a task does not run, after a colon.
func lastWord(alloc *workload.Allocation) string {
	const longest = 300
	for _, name := range slices.Sorted(maps.Keys(alloc.Tasks)) {
		task := alloc.Tasks[name]
		if task.Phase == workload.TaskRunning || task.Phase == workload.TaskDead && !task.Failed {
			continue
		}
		for _, event := range slices.Backward(task.Events) {
			if !slices.Contains([]workload.TaskEventType{"Received", "Restarting", "Not Restarting", "Killing", "Killed"}, event.Type) {
				return fmt.Sprintf(": task %q: %s", name, errs.Shorten(event.Message, longest))
			}
		}
	}
	return ""
}

func (p *planner) healthOf(alloc *workload.Allocation) workload.Health {
	if verdict, given := p.verdicts[alloc.ID]; given {
		return verdict
	}
	return alloc.Health
}

func (p *planner) giveVerdict(alloc *workload.Allocation, health workload.Health) {
	p.plan.Health, p.verdicts[alloc.ID] = append(p.plan.Health, state.HealthUpdate{Alloc: alloc.ID, Health: health}), health
}

// countSlot adds a slot to the group's tally.
func (g *groupPlanner) countSlot(at slot) {
	t, last := g.tally, cmp.Or(g.placed[at], g.jobAllocs.latest[at])
	isNew := func(alloc *workload.Allocation) bool {
		return alloc != nil && alloc.Live() && !g.stopping[alloc.ID] && (current(g.job, alloc) || g.updated[alloc.ID])
	}
	// A system job does not wait for a node that is down, full, or closed to new work.
	if g.job.Type.OnEveryNode() && (last == nil || last.Status == workload.AllocUnknown || !isNew(last) && !takesSystemWork(g.snap, g.group, g.snap.Node(at.node))) {
		return
	}
	t.Desired++
	t.done = t.done && isNew(last) && g.healthOf(last) == workload.Healthy
	for _, alloc := range []*workload.Allocation{last, g.jobAllocs.canaries[at], g.jobAllocs.standbys[at]} {
		if isNew(alloc) && !alloc.Standby {
			t.Placed++
		}
		if isNew(alloc) && g.healthOf(alloc) == workload.Healthy {
			if t.Healthy++; alloc.Canary {
				t.HealthyCanaries++
			}
		}
		if trouble := g.troubleWith(alloc); trouble != "" {
			if t.Unhealthy, t.trouble = t.Unhealthy+1, cmp.Or(t.trouble, trouble); hasFailed(alloc) && replacementOf(g.job, alloc).closed {
				t.hopeless = cmp.Or(t.hopeless, trouble)
			}
		}
	}
}

// concludeRollout brings the deployment's row up to the tallies, and ends it if they say so.
func (p *planner) concludeRollout() {
	if !p.follows() {
		return
	}
	old := p.deployment
	next, update := old.Editable(), &state.DeploymentUpdate{Seen: old.ModifyIndex}
	done, healthy, failure := !p.unfinished, 0, ""
	for _, group := range p.job.Groups {
		t := p.tallies[group.Name]
		if t == nil {
			continue
		}
		if done, healthy = done && t.done, healthy+t.Healthy; !old.Active() {
			continue
		}
		next.Groups[group.Name] = p.progress(old.Groups[group.Name], t, group.Update)
		if why := p.failure(next.Groups[group.Name], t, group); why != "" && failure == "" {
			failure, update.Revert = why, group.Update.AutoRevert && !t.restoring
		}
	}
	switch {
	case failure != "":
		next.Status, next.Reason = workload.DeploymentFailed, failure
	case done && old.Status == workload.DeploymentRunning:
		next.Status, next.Stable = workload.DeploymentSuccessful, healthy > 0 && !old.Rejected
	case done && !old.Active():
		next.Stable = healthy > 0
	case old.Status == workload.DeploymentRunning:
		p.autoPromote(next)
	}
	if old.ModifyIndex == 0 || !reflect.DeepEqual(old.Editable(), next) {
		update.Next = next
	}
	p.plan.Deployment = update
}

func (p *planner) progress(was workload.GroupDeployment, t *tally, policy workload.RollPolicy) workload.GroupDeployment {
	g := t.GroupDeployment
	g.AutoRevert, g.ProgressDeadline, g.Unhealthy = policy.AutoRevert, policy.ProgressLimit(), max(g.Unhealthy, was.Unhealthy)
	switch {
	case t.done || t.restoring || g.Promotable() || g.ProgressDeadline == 0:
	case was.ProgressBy.IsZero() || g.Healthy > was.Healthy:
		g.ProgressBy = p.now.Add(g.ProgressDeadline).Truncate(time.Millisecond)
	default:
		g.ProgressBy = was.ProgressBy
	}
	return g
}

// failure says why the group fails the deployment, or returns "". With a version to go back to, it does not wait for a second try.
func (p *planner) failure(g workload.GroupDeployment, t *tally, group *workload.Group) string {
	switch {
	case t.hopeless != "":
		return "Failed, as " + t.hopeless
	case p.deployment.Status == workload.DeploymentPaused:
	case t.trouble != "" && (g.ProgressDeadline == 0 || g.AutoRevert && p.canGoBack()):
		return "Failed due to unhealthy allocations: " + t.trouble
	case !g.ProgressBy.IsZero() && p.due(g.ProgressBy):
		return "Failed due to progress deadline: " + cmp.Or(t.trouble, fmt.Sprintf("group %q has %d of %d healthy", group.Name, g.Healthy, g.Desired))
	}
	return ""
}

func (p *planner) canGoBack() bool {
	stable := p.snap.StableJob(p.key)
	return stable != nil && !stable.SameSpec(p.job)
}

// autoPromote promotes all groups or none.
func (p *planner) autoPromote(d *workload.Deployment) {
	for name, g := range d.Groups {
		if g.AwaitsPromotion() && (!g.Promotable() || !p.job.Group(name).Update.AutoPromote) {
			return
		}
	}
	for name, g := range d.Groups {
		g.Promoted = g.DesiredCanaries > 0
		d.Groups[name] = g
	}
}
