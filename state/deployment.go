package state

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

var deployments = &table[workload.Deployment]{
	id: deploymentTable, name: "deployments", since: 2,
	key:     func(d *workload.Deployment) key { return keyOf(string(d.ID)) },
	indexes: map[string]index[workload.Deployment]{"namespace": func(d *workload.Deployment) key { return keyOf(d.Namespace) }},
	stamp: func(d, old *workload.Deployment, c *Changes) {
		if d.ModifyIndex, d.ModifiedAt = c.Index, c.At; old == nil {
			d.CreateIndex, d.CreatedAt = c.Index, c.At
		}
	},
	log: func(c *Changes) *[]Change[workload.Deployment] { return &c.Deployments },
}

// Deployment returns one deployment.
func (s *Snapshot) Deployment(id workload.DeploymentID) *workload.Deployment {
	return deployments.get(s, keyOf(string(id)))
}

// DeploymentOf returns that of a version of a job, or nil.
func (s *Snapshot) DeploymentOf(job *workload.Job) *workload.Deployment {
	return s.Deployment(job.DeploymentID())
}

// Deployments lists deployments by ID.
func (s *Snapshot) Deployments(p Page) iter.Seq[*workload.Deployment] {
	from := deployments.source("namespace", nil)
	if !s.leavesOut(from, p) {
		return deployments.byID(s, p)
	}
	var shown anyOf
	for namespace := range s.namespacesIn(from, p, span{}) {
		shown = append(shown, deployments.source("namespace", keyOf(namespace)))
	}
	return deployments.selectByID(s, p, shown)
}

// JobDeployments returns those of a job's versions, the latest first.
func (s *Snapshot) JobDeployments(k structs.JobKey) (all []*workload.Deployment) {
	for job := range s.JobVersions(k) {
		if d := s.DeploymentOf(job); d != nil {
			all = append(all, d)
		}
	}
	return all
}

// DeploymentUpdate is a plan's part about the job's deployment.
type DeploymentUpdate struct {
	// Seen is the ModifyIndex of the row that was planned with, or zero for none.
	Seen uint64
	// Next is nil if the row stays as it is. With Revert it has failed, and the job goes back to its last stable version.
	Next   *workload.Deployment
	Revert bool
}

// check keeps a plan from going on with a deployment that an operator has just paused or failed.
func (u *DeploymentUpdate) check(tx *txn, job *workload.Job) error {
	if d := tx.DeploymentOf(job); d == nil && u.Seen != 0 || d != nil && d.ModifyIndex != u.Seen {
		return errs.Errorf(errs.Stale, "the deployment of job %s has changed", job.Key())
	}
	return nil
}

func (u *DeploymentUpdate) apply(tx *txn, job *workload.Job) {
	switch {
	case u.Revert:
		tx.failAndRevert(u.Next, job)
	case u.Next != nil:
		deployments.put(tx, u.Next)
	}
}

// Promotion gives a canary its slot. The same plan stops the allocation that had that, if it is live.
type Promotion struct{ Canary, InPlaceOf structs.AllocID }

func (p Promotion) apply(tx *txn) error {
	if canary := tx.Alloc(p.Canary); canary == nil || !canary.Live() {
		return errs.Errorf(errs.Stale, "canary %s has ended", p.Canary.Short())
	}
	tx.changeAlloc(p.Canary, func(a *workload.Allocation) { a.Canary = false })
	tx.changeAlloc(p.InPlaceOf, func(a *workload.Allocation) { a.Next = p.Canary })
	return nil
}

// DeploymentAction is what an operator does to a deployment. The names are stored.
type DeploymentAction string

// The actions.
const (
	PauseDeployment   DeploymentAction = "pause"
	ResumeDeployment  DeploymentAction = "resume"
	FailDeployment    DeploymentAction = "fail"
	PromoteDeployment DeploymentAction = "promote"
	JudgeDeployment   DeploymentAction = "judge"
)

// SteerDeployment is an operator's word on a deployment that has yet to end.
type SteerDeployment struct {
	ID     workload.DeploymentID
	Action DeploymentAction
	// Groups are those to promote, or none for all.
	Groups []string
	// Healthy and Unhealthy are the allocations to judge. One that is unhealthy fails the deployment.
	Healthy, Unhealthy []structs.AllocID
}

func (c *SteerDeployment) apply(tx *txn) (err error) {
	d := tx.Deployment(c.ID)
	if d == nil {
		return errs.Errorf(errs.NotFound, "deployment not found: %.140q", c.ID)
	} else if !d.Active() {
		return errs.Errorf(errs.Conflict, "cannot %s a deployment whose status is %s", c.Action, d.Status)
	}
	d = d.Editable()
	switch c.Action {
	case PauseDeployment:
		d.Status = workload.DeploymentPaused
	case ResumeDeployment:
		d.Status = workload.DeploymentRunning
		for name, group := range d.Groups {
			group.ProgressBy = time.Time{}
			d.Groups[name] = group
		}
	case PromoteDeployment:
		err = c.promote(d)
	case JudgeDeployment:
		err = c.judge(tx, d)
	}
	if err != nil {
		return err
	}
	if c.Action == FailDeployment || len(c.Unhealthy) > 0 {
		d.Status, d.Reason, d.Rejected = workload.DeploymentFailed, "Deployment marked as failed", true
		if slices.ContainsFunc(slices.Collect(maps.Values(d.Groups)), func(g workload.GroupDeployment) bool { return g.AutoRevert }) {
			tx.failAndRevert(d, tx.Job(d.JobKey()))
			return nil
		}
	}
	deployments.put(tx, d)
	return nil
}

func (c *SteerDeployment) promote(d *workload.Deployment) error {
	names := c.Groups
	if len(names) == 0 {
		names = slices.DeleteFunc(slices.Sorted(maps.Keys(d.Groups)), func(name string) bool { return !d.Groups[name].AwaitsPromotion() })
	}
	if len(names) == 0 {
		return errs.Errorf(errs.Conflict, "the deployment has no canaries to promote")
	}
	for _, name := range names {
		group := d.Groups[name]
		if !group.AwaitsPromotion() {
			return errs.Errorf(errs.Conflict, "group %.140q has no canaries to promote", name)
		} else if !group.Promotable() {
			return errs.Errorf(errs.Conflict, "group %q has %d of %d healthy canaries", name, group.HealthyCanaries, group.DesiredCanaries)
		}
		group.Promoted = true
		d.Groups[name] = group
	}
	return nil
}

func (c *SteerDeployment) judge(tx *txn, d *workload.Deployment) error {
	for i, id := range slices.Concat(c.Healthy, c.Unhealthy) {
		alloc, health := tx.Alloc(id), workload.Healthy
		if i >= len(c.Healthy) {
			health = workload.Unhealthy
		}
		if alloc == nil || alloc.JobKey() != d.JobKey() || alloc.JobIndex != d.JobIndex {
			return errs.Errorf(errs.Invalid, "allocation %.140q is no part of the deployment", id)
		} else if health == workload.Healthy && alloc.Status != workload.AllocRunning {
			return errs.Errorf(errs.Conflict, "allocation %s is %s, so it cannot be healthy", id.Short(), alloc.Status)
		}
		tx.setHealth(id, health)
	}
	return nil
}

func (tx *txn) setHealth(id structs.AllocID, health workload.Health) {
	tx.changeAlloc(id, func(a *workload.Allocation) { a.Health = health })
	if alloc := tx.Alloc(id); alloc != nil && health == workload.Healthy {
		tx.overtakeBackups(alloc)
	}
}
