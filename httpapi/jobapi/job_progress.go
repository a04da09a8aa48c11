package jobapi

import (
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// maxStuckSteps bounds a progress report, which is asked for on every change.
const maxStuckSteps = 20

const shownDeployments = 3

func getJobProgress(c *rest.Call, snap *state.Snapshot, job *workload.Job) (any, error) {
	summary := scheduler.Summarize(snap, job)
	progress := &api.JobProgress{
		JobID: job.ID, Namespace: job.Namespace, Version: job.Version, State: api.ProgressWaiting, NextLaunch: scheduler.NextLaunch(snap, job),
		Groups: present.Each(job.Groups, func(group *workload.Group) api.GroupProgress {
			return groupProgress(snap, job, group.Name, summary.Groups[group.Name])
		}),
		Waits: append(present.Each(summary.Waiting, func(reason string) *api.Wait { return &api.Wait{Reason: reason} }), stuckSteps(c, snap, job)...),
	}
	deployments := snap.JobDeployments(job.Key())
	progress.Deployments = present.Each(deployments[:min(len(deployments), shownDeployments)], present.Deployment)
	progress.Backups = present.Each(slices.Collect(snap.JobBackupSchedules(job.Key())), present.BackupSchedule)
	switch {
	case summary.Settled:
		progress.State = api.ProgressDone
	case summary.Halted != "":
		progress.State, progress.Description = api.ProgressFailed, summary.Halted
	}
	return progress, nil
}

func groupProgress(snap *state.Snapshot, job *workload.Job, name string, counts scheduler.GroupSummary) api.GroupProgress {
	progress := api.GroupProgress{Name: name, Desired: counts.Desired, Placed: counts.Updated, Healthy: counts.Healthy}
	live := 0
	for alloc := range snap.JobAllocs(job.Key()) {
		switch {
		case alloc.GroupName != name || !alloc.Live() || alloc.Beside():
		case alloc.Job.Version != job.Version:
			progress.Outdated++
		case alloc.Status == workload.AllocRunning:
			progress.Running++
			fallthrough
		default:
			live++
		}
	}
	// What is up to date and not live has run to its end.
	progress.Complete = max(counts.Updated-live, 0)
	return progress
}

// stuckSteps returns the volumes' steps that fail, or that wait for a node that is down, with their remedies.
func stuckSteps(c *rest.Call, snap *state.Snapshot, job *workload.Job) (waits []*api.Wait) {
	seen := map[structs.VolumeKey]bool{}
	for alloc := range snap.JobAllocs(job.Key()) {
		for claim := range snap.AllocClaims(alloc.ID) {
			if claim.Settled() || seen[claim.Volume] {
				continue
			}
			seen[claim.Volume] = true
			for _, step := range c.Server.Volumes.Steps(snap, claim.Volume) {
				if step.Failure != nil || step.Fence != (structs.Fence{}) && step.Fence.Veto != structs.VetoHeartbeating {
					waits = append(waits, &api.Wait{
						Group: alloc.GroupName, Reason: fmt.Sprintf("volume %q: %s", claim.Volume.ID, step.Describe()), Step: present.Step(claim.Volume, step),
					})
				}
			}
			if len(waits) >= maxStuckSteps {
				return waits
			}
		}
	}
	return waits
}
