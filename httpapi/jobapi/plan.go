package jobapi

import (
	"maps"
	"slices"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/jobs"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/structs/workload"
)

func planJob(c *rest.Call) (any, error) {
	request, job, warnings, err := readSubmission(c)
	if err != nil {
		return nil, err
	}
	snap := c.Snapshot()
	preview, more, err := c.Server.Jobs.Preview(c.Context, snap, job, jobs.RegisterOptions{PreserveCounts: request.PreserveCounts, Caller: c.Caller(job.Namespace)})
	if err != nil {
		return nil, err
	}
	c.SetIndex(snap.Index())
	plan := &api.JobPlan{Warnings: present.Lines(append(warnings, more...))}
	plan.Annotations.DesiredTGUpdates = map[string]*api.DesiredUpdates{}
	for name, g := range preview.Groups {
		plan.Annotations.DesiredTGUpdates[name] = &api.DesiredUpdates{
			Ignore: g.Ignore, Place: g.Place, Stop: g.Stop, InPlaceUpdate: g.InPlace, DestructiveUpdate: g.Replace, Canary: g.Canary,
		}
	}
	if job.IsScheduled() && job.Periodic.Enabled {
		plan.NextPeriodicLaunch = job.Periodic.Next(time.Now())
	}
	var before *api.Job
	if old := snap.Job(job.Key()); old != nil {
		plan.JobModifyIndex, before = old.ModifyIndex, present.JobVersion(c, snap, old)
	}
	if c.ReadsJobs(job.Namespace) {
		plan.FailedTGAllocs, plan.Stops = present.Unplaced(preview.Unplaced), present.Each(preview.Stops, stopView)
	}
	if c.ReadsVolumes(job.Namespace) {
		plan.Volumes = present.Each(preview.Volumes, func(v scheduler.VolumeChange) api.PlannedVolume {
			return api.PlannedVolume{ID: v.ID, Change: string(v.Fate), Detail: v.Detail}
		})
	}
	if request.Diff {
		if err := c.Require(job.Namespace, readJob.AnyOf...); err != nil && before != nil {
			return nil, err
		}
		plan.Diff = convert.Diff(before, convert.APIJobAfter(snap.Job(job.Key()), preview.Job))
		annotate(plan.Diff, preview)
	}
	return plan, nil
}

func stopView(stop scheduler.PlannedStop) api.PlannedStop {
	a := stop.Alloc
	return api.PlannedStop{
		AllocID: string(a.ID), Name: a.Name(), NodeName: a.NodeName, Replaced: stop.Replaced,
		Tasks: present.Each(a.Group().Tasks, func(t *workload.Task) string { return t.Name }),
	}
}

// annotate uses the words that Nomad's CLI gives colours to.
func annotate(diff *api.JobDiff, preview scheduler.Preview) {
	for _, group := range diff.TaskGroups {
		g := present.ValueOf(preview.Groups[group.Name])
		group.Updates = map[string]int{
			"ignore": g.Ignore, "create": g.Place, "destroy": g.Stop, "in-place update": g.InPlace, "create/destroy update": g.Replace, "canary": g.Canary,
		}
		maps.DeleteFunc(group.Updates, func(_ string, n int) bool { return n == 0 })
		if i := slices.IndexFunc(group.Fields, func(f *api.FieldDiff) bool { return f.Name == "Count" }); i >= 0 && g.Place > 0 {
			group.Fields[i].Annotations = []string{"forces create"}
		} else if i >= 0 && g.Stop > 0 {
			group.Fields[i].Annotations = []string{"forces destroy"}
		}
		for _, task := range group.Tasks {
			switch {
			case task.Type == api.DiffNone:
			case group.Type == api.DiffAdded:
				task.Annotations = []string{"forces create"}
			case group.Type == api.DiffDeleted:
				task.Annotations = []string{"forces destroy"}
			case g.Replace > 0:
				task.Annotations = []string{"forces create/destroy update"}
			case g.InPlace > 0:
				task.Annotations = []string{"forces in-place update"}
			}
		}
	}
}
