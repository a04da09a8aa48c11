package convert

import (
	"cmp"
	"errors"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Job returns the valid job that the user means, with its warnings. The error
// has a line for each problem. The caller fills in the region and
// namespace of the request first, where the job names none.
func Job(given *api.Job) (*workload.Job, []string, error) {
	if given == nil {
		return nil, nil, invalid("Job is required")
	}
	top := block{findings: &findings{}}
	job := top.job(given)
	if top.check(job.Validate()); len(top.errors) > 0 {
		return nil, top.warnings, errors.Join(top.errors...)
	}
	return job, top.warnings, nil
}

func (b block) job(given *api.Job) *workload.Job {
	job := withDefaults[api.Job, workload.Job]()
	b.read(given, job)
	job.ID, job.Name = cmp.Or(job.ID, job.Name), cmp.Or(job.Name, job.ID)

	inherited := defaultGroup(job.Type)
	b.in("update").read(given.Update, &inherited.Update)
	b.in("migrate").read(given.Migrate, &inherited.Migrate)
	b.in("reschedule").read(given.Reschedule, &inherited.Reschedule)
	limitAttempts(given.Reschedule, &inherited.Reschedule)

	from := scope{job.Name, b.vault(given.Vault, nil)}
	for _, pointer := range given.TaskGroups {
		source := valueOf(pointer)
		at := b.inLabelled("group", valueOf(source.Name))
		group := at.group(&source, *inherited, from)
		if job.Type.OnEveryNode() {
			if group.Reschedule.Unlimited || group.Reschedule.Attempts > 0 {
				at.warn("reschedule", "a "+string(job.Type)+" job's allocations stay on their nodes")
			}
			group.Reschedule = workload.ReschedulePolicy{}
		}
		at.in("update").finishUpdate(job.Type, group)
		job.Groups = append(job.Groups, group)
	}
	return job
}

// finishUpdate stores nothing for what is the default, or has no meaning, so that spelling that out makes no new version.
func (b block) finishUpdate(kind workload.JobType, group *workload.Group) {
	p := &group.Update
	if usual := (workload.RollPolicy{HealthyDeadline: p.HealthyDeadline}); p.ProgressLimit() == usual.ProgressLimit() {
		p.ProgressDeadline = nil
	}
	if kind != workload.JobSystem {
		p.Stagger = 0
	}
	if kind.Finishes() && p.AutoRevert {
		b.warn("auto_revert", "a "+string(kind)+" job has no deployments")
		p.AutoRevert = false
	}
	if p.Canary > 0 && group.KeepsDisk() {
		b.warn("the sticky ephemeral_disk of a canary", "it starts with an empty one, and keeps that")
	}
}

// defaultGroup adds the defaults that depend on the job's type to those of the tags.
func defaultGroup(kind workload.JobType) *workload.Group {
	group := withDefaults[api.TaskGroup, workload.Group]()
	switch p := &group.Reschedule; kind {
	case workload.JobService:
		p.Unlimited, p.Delay, p.MaxDelay, p.DelayFunction = true, 30*time.Second, time.Hour, workload.DelayExponential
	case workload.JobBatch:
		p.Attempts, p.Interval, p.Delay, p.DelayFunction = 1, 24*time.Hour, 5*time.Second, workload.DelayConstant
	}
	if kind.Finishes() {
		group.Restart.Attempts, group.Restart.Interval = 3, 24*time.Hour
		group.Update.MaxParallel = 0
	}
	return group
}

// limitAttempts turns unlimited off for whoever gives a number of attempts, and so means it to be the limit.
func limitAttempts(given *api.ReschedulePolicy, policy *workload.ReschedulePolicy) {
	if given != nil && given.Unlimited == nil && valueOf(given.Attempts) != 0 {
		policy.Unlimited = false
	}
}

// APIJob returns a job as replies show it, with every default spelt out, since
// Nomad's tools follow pointers unchecked. The caller sets Status, which depends
// on the job's allocations.
func APIJob(job *workload.Job) *api.Job {
	shown := UnredactedAPIJob(job)
	for _, group := range shown.TaskGroups {
		for _, volume := range group.Volumes {
			if options := volume.MountOptions; options != nil && len(options.MountFlags) > 0 {
				options.MountFlags = []string{api.Redacted}
			}
		}
	}
	return shown
}

// UnredactedAPIJob is APIJob with the mount flags. It is only for the caller who has just given them.
func UnredactedAPIJob(job *workload.Job) *api.Job {
	shown := show[api.Job](job)
	for _, group := range job.Groups {
		shown.TaskGroups = append(shown.TaskGroups, apiGroup(job, group))
	}
	if p := shown.Periodic; p != nil && *p.Spec == "" {
		p.Spec = nil // Nomad's tools would take it for the schedule
	}
	if l := job.Launch; l != nil {
		shown.ParentID, shown.Dispatched, shown.Payload, shown.DispatchIdempotencyToken = &l.Parent, l.Dispatched, l.Payload, &l.Token
		shown.Meta = structs.Overlay(shown.Meta, l.Meta)
	}
	if !job.SubmittedAt.IsZero() {
		shown.SubmitTime = new(job.SubmittedAt.UnixNano())
	}
	return shown
}
