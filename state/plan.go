package state

import (
	"cmp"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Plan is the scheduler's decision for one job. It is refused whole, with
// errs.Stale, if the job, a node or a volume no longer allows it.
type Plan struct {
	Job structs.JobKey
	// JobIndex is the ModifyIndex of the job that was planned for: zero if there was none.
	JobIndex uint64

	Stop []Stop
	// Overdue are stopped allocations for which a drain waits no longer.
	Overdue []structs.AllocID `codec:",omitempty" since:"2"`
	// Expire are unknown allocations whose lost_after has passed.
	Expire    []structs.AllocID `codec:",omitempty" since:"2"`
	Reinstate []Reinstatement   `codec:",omitempty" since:"2"`
	// Update moves allocations to the job's latest version with no restart.
	Update []structs.AllocID
	Health []HealthUpdate `codec:"Judge"`

	Bind      []Binding
	Provision []structs.VolumeOrder
	Expand    []ExpandVolume
	// Place holds new allocations, and standbys that are to take their slots. Their claims are written with them.
	Place []*workload.Allocation

	Launch *ScheduledLaunch `codec:",omitempty" since:"2"`

	Promote    []Promotion       `codec:",omitempty" since:"2"`
	Deployment *DeploymentUpdate `codec:",omitempty" since:"2"`

	Evals []*workload.Evaluation
	// Contended are the volumes that the job has just begun to wait for.
	Contended []structs.VolumeKey
}

// Stop ends an allocation.
type Stop struct {
	Alloc     structs.AllocID
	Reason    string
	Migrating bool
}

// HealthUpdate records an allocation's health.
type HealthUpdate struct {
	Alloc  structs.AllocID
	Health workload.Health
}

// Binding gives a pooled volume to a source name.
type Binding struct {
	Volume structs.VolumeKey
	Source string
}

// Empty reports whether the plan would change nothing.
func (p *Plan) Empty() bool {
	return p.Launch == nil && (p.Deployment == nil || p.Deployment.Next == nil) &&
		len(p.Promote)+len(p.Stop)+len(p.Overdue)+len(p.Expire)+len(p.Reinstate)+len(p.Update)+len(p.Health)+len(p.Bind)+len(p.Provision)+len(p.Expand)+len(p.Place)+len(p.Evals)+len(p.Contended) == 0
}

func (p *Plan) apply(tx *txn) error {
	job := tx.Job(p.Job)
	if job == nil && p.JobIndex != 0 || job != nil && job.ModifyIndex != p.JobIndex {
		return errs.Errorf(errs.Stale, "job %s has changed", p.Job)
	}
	if err := p.checkReplacement(tx); err != nil {
		return err
	}
	if p.Deployment != nil {
		if err := p.Deployment.check(tx, job); err != nil {
			return err
		}
	}
	if err := p.endWaits(tx, job); err != nil {
		return err
	}
	if p.Launch != nil {
		if err := p.Launch.apply(tx, job); err != nil {
			return err
		}
	}
	p.changeAllocs(tx, job)
	if err := p.provide(tx); err != nil {
		return err
	}
	for _, alloc := range p.Place {
		if err := tx.place(alloc, job); err != nil {
			return err
		}
	}
	for _, eval := range p.Evals {
		evals.put(tx, eval)
	}
	for _, k := range p.Contended {
		tx.record(k, structs.VolumeEvent{Kind: structs.EventContended, Detail: "job " + p.Job.ID + " waits for it"})
		tx.yieldVolume(k, p.Job.ID)
	}
	if p.Deployment != nil {
		p.Deployment.apply(tx, job)
	}
	return nil
}

// checkReplacement refuses to replace an allocation twice, or one that has since finished its work.
func (p *Plan) checkReplacement(tx *txn) error {
	stopping := map[structs.AllocID]bool{}
	for _, stop := range p.Stop {
		stopping[stop.Alloc] = true
	}
	for _, alloc := range p.Place {
		if old := tx.Alloc(alloc.Previous); old != nil && (old.Next != "" || stopping[old.ID] && !old.Live()) {
			return errs.Errorf(errs.Stale, "allocation %s has moved on", old.ID.Short())
		}
	}
	return nil
}

func (p *Plan) endWaits(tx *txn, job *workload.Job) error {
	for _, id := range p.Expire {
		if err := tx.expire(id, job); err != nil {
			return err
		}
	}
	for _, promotion := range p.Promote {
		if err := promotion.apply(tx); err != nil {
			return err
		}
	}
	for _, r := range p.Reinstate {
		if err := r.apply(tx); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) changeAllocs(tx *txn, job *workload.Job) {
	for _, stop := range p.Stop {
		if alloc := tx.Alloc(stop.Alloc); alloc != nil && alloc.Live() {
			tx.stopAlloc(alloc, stop.Reason, stop.Migrating)
		}
	}
	for _, id := range p.Overdue {
		tx.changeAlloc(id, func(a *workload.Allocation) { a.Overdue = true })
	}
	for _, id := range p.Update {
		tx.changeAlloc(id, func(a *workload.Allocation) { a.Job, a.JobIndex = job, job.ModifyIndex })
	}
	for _, update := range p.Health {
		tx.setHealth(update.Alloc, update.Health)
	}
}

func (tx *txn) changeAlloc(id structs.AllocID, change func(*workload.Allocation)) {
	if alloc := tx.Alloc(id); alloc != nil {
		next := *alloc
		change(&next)
		tx.putAlloc(&next)
	}
}

func (p *Plan) provide(tx *txn) error {
	for _, binding := range p.Bind {
		// A pooled volume may stand in for one that the provider has refused to make.
		v := tx.Volume(structs.VolumeKey{Namespace: binding.Volume.Namespace, ID: binding.Source})
		if v != nil && !v.MayExist() && v.Creation.Provisioned && v.Owner == "" {
			tx.removeVolume(v)
		}
		if err := tx.bind(binding.Volume, binding.Source); err != nil {
			return err
		}
	}
	for _, order := range p.Provision {
		// A job never adopts or edits a volume. It may only correct its own failed creation.
		if v := tx.Source(order.Spec.Key()); v != nil && (v.Phase() != structs.VolumeCreating || !v.Creation.Provisioned) {
			return errs.Errorf(errs.Stale, "volume %s exists", v.Key())
		}
		order.Create, order.Provisioned = true, true
		if err := tx.order(order); err != nil {
			return err
		}
	}
	for _, expand := range p.Expand {
		if err := expand.apply(tx); err != nil {
			return err
		}
	}
	return nil
}

// takes lets a system job's plugin onto a node that is closed to other work, as its volumes need one to leave.
func takes(node *structs.Node, job *workload.Job, group string) bool {
	return job.MayGoOn(node) || node.TakesPlugins() && job.Type == workload.JobSystem && len(job.Group(group).Plugins()) > 0
}

// isFree reports whether no allocation has the ID, but for a standby that becomes this one.
func (s *Snapshot) isFree(alloc *workload.Allocation) bool {
	standby := s.Alloc(alloc.ID)
	return standby == nil || standby.Standby && standby.Prepared && standby.Live() && !alloc.Standby && standby.Node == alloc.Node && standby.JobIndex == alloc.JobIndex
}

func (tx *txn) place(alloc *workload.Allocation, job *workload.Job) error {
	node := tx.Node(alloc.Node)
	previous := tx.Alloc(alloc.Previous)
	if alloc.JobIndex != 0 && alloc.JobIndex != job.ModifyIndex && tx.Format() > 1 { // the update is held up, so the slot keeps its version
		if job = tx.LastToRun(previous); job == nil || job.ModifyIndex != alloc.JobIndex {
			return errs.Errorf(errs.Stale, "%s has gone on to another version", alloc.Name())
		}
	}
	if node == nil || !takes(node, job, alloc.GroupName) && !previous.MayReturnTo(node) || !tx.isFree(alloc) || tx.CopierExcludes(job, node) != "" {
		return errs.Errorf(errs.Stale, "node %s cannot take %s", alloc.Node.Short(), alloc.Name())
	}
	if home := tx.StickyNode(job, previous); home != nil && home.ID != node.ID {
		return errs.Errorf(errs.Stale, "the sticky host volume of %s is on node %s", alloc.Name(), home.ID.Short())
	}
	alloc.Job, alloc.JobIndex, alloc.NodeName, alloc.Status = job, job.ModifyIndex, node.Info.Name, workload.AllocPending
	if alloc.Standby {
		tx.putAlloc(alloc)
		return nil
	}
	if alloc.DiskFrom = job.DiskAfter(previous); previous != nil && previous.ReturnsTo != node.ID {
		alloc.ReturnsTo = previous.ReturnsTo
	}
	alloc.LeaseStopTime = alloc.Group().LeaseStopTimeOn(node)
	if err := cmp.Or(tx.bindHostVolumes(alloc, node), tx.guardData(alloc, previous)); err != nil {
		return err
	}
	tx.putAlloc(alloc)
	tx.changeAlloc(alloc.Previous, func(a *workload.Allocation) { a.Next = alloc.ID })
	return tx.claimVolumes(alloc, node)
}
