package scheduler

import (
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// serving reports whether the allocation runs, with none of its lasting tasks waiting for a restart.
func serving(alloc *workload.Allocation) bool {
	return alloc.Status == workload.AllocRunning && !alloc.RunningSince.IsZero()
}

// judge returns a live allocation's health, and adds a new verdict to the plan.
// An allocation that missed its deadline can still turn healthy, so a roll that
// was held up by a slow volume goes on by itself.
func (p *planner) judge(alloc *workload.Allocation) workload.Health {
	if alloc.Health == workload.Healthy || p.job.Type.Finishes() {
		return alloc.Health
	}
	policy, health := p.rollPolicyOf(alloc), alloc.Health
	if policy.HealthCheck == workload.ByHand && current(p.job, alloc) && !alloc.Standby && (p.deployment.Active() || p.deployment.Failing()) {
		return health
	}
	if deadline := sinceVersion(alloc, alloc.CreatedAt).Add(policy.HealthyDeadline); policy.HealthyDeadline > 0 && p.due(deadline) {
		health = workload.Unhealthy
	}
	if serving(alloc) && p.pluginsAnswer(alloc) && p.steady(alloc) && p.checksPass(alloc, policy) {
		health = workload.Healthy
	}
	if health != alloc.Health {
		p.giveVerdict(alloc, health)
	}
	return health
}

// sinceVersion returns the moment, but none from before the allocation had its version.
func sinceVersion(alloc *workload.Allocation, moment time.Time) time.Time {
	return slices.MaxFunc([]time.Time{moment, alloc.Job.SubmittedAt}, time.Time.Compare)
}

// steady reports whether the allocation has run for min_healthy_time since its last
// restart. A verdict lasts, so this is what keeps a crash loop from passing for health.
func (p *planner) steady(alloc *workload.Allocation) bool {
	return serving(alloc) && p.due(alloc.RunningSince.Add(p.rollPolicyOf(alloc).MinHealthyTime))
}

// checksPass reports whether the checks that count have passed for min_healthy_time.
func (p *planner) checksPass(alloc *workload.Allocation, policy workload.RollPolicy) bool {
	if policy.HealthCheck == workload.ByTaskStates || !alloc.Group().HasChecks() {
		return true
	}
	return !alloc.PassingSince.IsZero() && p.due(sinceVersion(alloc, alloc.PassingSince).Add(policy.MinHealthyTime))
}

// rollPolicyOf returns the policy by which the allocation is judged.
func (p *planner) rollPolicyOf(alloc *workload.Allocation) workload.RollPolicy {
	if previous := p.snap.Alloc(alloc.Previous); previous != nil && previous.Migrating && previous.JobIndex == alloc.JobIndex {
		return alloc.Group().Migrate
	}
	return alloc.Group().Update
}

// pluginsAnswer reports whether every plugin that the allocation runs is healthy.
func (p *planner) pluginsAnswer(alloc *workload.Allocation) bool {
	for _, config := range alloc.Group().Plugins() {
		for _, role := range roles(config) {
			if instance := p.snap.Instance(config.ID, role, alloc.Node); instance == nil || !instance.Healthy || instance.Alloc != alloc.ID {
				p.await(topic{plugin: config.ID})
				return false
			}
		}
	}
	return true
}

func roles(config *workload.PluginConfig) []structs.PluginType {
	if config.Type == structs.PluginMonolith {
		return []structs.PluginType{structs.PluginController, structs.PluginNode}
	}
	return []structs.PluginType{config.Type}
}
