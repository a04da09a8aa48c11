package convert

import (
	"cmp"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/workload"
)

// Nomad's defaults for settings that Pannier does not keep.
const (
	nomadProgressDeadline = 10 * time.Minute
	nomadStagger          = 30 * time.Second
)

// policies are what a group inherits from its job, and a task from its group.
type policies struct {
	restart         workload.RestartPolicy
	reschedule      workload.ReschedulePolicy
	update, migrate workload.RollPolicy
}

func defaultPolicies(kind workload.JobType) policies {
	roll := workload.RollPolicy{MaxParallel: 1, MinHealthyTime: 10 * time.Second, HealthyDeadline: 5 * time.Minute}
	p := policies{
		restart: workload.RestartPolicy{Attempts: 2, Interval: 30 * time.Minute, Delay: 15 * time.Second, Mode: workload.RestartFail},
		update:  roll,
		migrate: roll,
	}
	switch kind {
	case workload.JobService:
		p.reschedule = workload.ReschedulePolicy{Unlimited: true, Delay: 30 * time.Second, MaxDelay: time.Hour, DelayFunction: workload.DelayExponential}
	case workload.JobBatch:
		p.restart.Attempts, p.restart.Interval = 3, 24*time.Hour
		p.reschedule = workload.ReschedulePolicy{Attempts: 1, Interval: 24 * time.Hour, Delay: 5 * time.Second, DelayFunction: workload.DelayConstant}
		p.update.MaxParallel = 0
	}
	return p
}

// with returns p with the blocks of a job or a group put over it.
func (p policies) with(reschedule *api.ReschedulePolicy, update *api.UpdateStrategy, migrate *api.MigrateStrategy) policies {
	u, m := valueOf(update), valueOf(migrate)
	p.reschedule = withReschedule(p.reschedule, valueOf(reschedule))
	p.update = withRoll(p.update, u.MaxParallel, u.MinHealthyTime, u.HealthyDeadline)
	p.migrate = withRoll(p.migrate, m.MaxParallel, m.MinHealthyTime, m.HealthyDeadline)
	return p
}

func withRoll(base workload.RollPolicy, maxParallel *int, minHealthyTime, healthyDeadline *time.Duration) workload.RollPolicy {
	return workload.RollPolicy{
		MaxParallel:     valueOr(maxParallel, base.MaxParallel),
		MinHealthyTime:  valueOr(minHealthyTime, base.MinHealthyTime),
		HealthyDeadline: cmp.Or(valueOf(healthyDeadline), base.HealthyDeadline),
	}
}

func withReschedule(base workload.ReschedulePolicy, given api.ReschedulePolicy) workload.ReschedulePolicy {
	return workload.ReschedulePolicy{
		Attempts: valueOr(given.Attempts, base.Attempts),
		// Whoever gives a number of attempts means it to be the limit.
		Unlimited:     valueOr(given.Unlimited, base.Unlimited && valueOf(given.Attempts) == 0),
		Interval:      valueOr(given.Interval, base.Interval),
		Delay:         valueOr(given.Delay, base.Delay),
		MaxDelay:      valueOr(given.MaxDelay, base.MaxDelay),
		DelayFunction: cmp.Or(workload.DelayFunction(valueOf(given.DelayFunction)), base.DelayFunction),
	}
}

func withRestart(base workload.RestartPolicy, given api.RestartPolicy) workload.RestartPolicy {
	return workload.RestartPolicy{
		Attempts: valueOr(given.Attempts, base.Attempts),
		Interval: valueOr(given.Interval, base.Interval),
		Delay:    valueOr(given.Delay, base.Delay),
		Mode:     cmp.Or(workload.RestartMode(valueOf(given.Mode)), base.Mode),
	}
}

func apiRestart(p workload.RestartPolicy) *api.RestartPolicy {
	return &api.RestartPolicy{Attempts: &p.Attempts, Interval: &p.Interval, Delay: &p.Delay, Mode: new(string(p.Mode)), RenderTemplates: new(false)}
}

func apiReschedule(p workload.ReschedulePolicy) *api.ReschedulePolicy {
	return &api.ReschedulePolicy{
		Attempts: &p.Attempts, Unlimited: &p.Unlimited, Interval: &p.Interval,
		Delay: &p.Delay, MaxDelay: &p.MaxDelay, DelayFunction: new(string(p.DelayFunction)),
	}
}

func apiUpdate(p workload.RollPolicy) *api.UpdateStrategy {
	return &api.UpdateStrategy{
		MaxParallel: &p.MaxParallel, MinHealthyTime: &p.MinHealthyTime, HealthyDeadline: &p.HealthyDeadline,
		HealthCheck: new("task_states"), ProgressDeadline: new(time.Duration(0)), Stagger: new(nomadStagger),
		Canary: new(0), AutoRevert: new(false), AutoPromote: new(false),
	}
}

func apiMigrate(p workload.RollPolicy) *api.MigrateStrategy {
	return &api.MigrateStrategy{
		MaxParallel: &p.MaxParallel, MinHealthyTime: &p.MinHealthyTime, HealthyDeadline: &p.HealthyDeadline,
		HealthCheck: new("task_states"),
	}
}
