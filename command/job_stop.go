package command

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/pannier-io/pannier/api"
)

// releaseTimeout is how long a stop waits for the volumes after the tasks have gone.
const releaseTimeout = 30 * time.Second

var jobStop = &spec{
	name:     "job stop",
	aliases:  []string{"stop"},
	args:     "JOB...",
	summary:  "Stop jobs",
	about:    "It takes whole IDs, and waits until the tasks have exited and their volumes are released.",
	examples: []string{"job stop db", "job stop -purge db"},
	setup: func(f *flags) action {
		f.forNomad("yes")
		detach, verbose := f.detach(), f.verbose()
		purge := f.Bool("purge", false, "Also forget the job now, not at a later garbage collection.")
		return func(c *call, ids []string) error {
			for _, id := range ids {
				if _, _, err := c.api.Job(c.ctx, id, api.Query{}); err != nil {
					return c.wholeID(err, api.SearchJobs, id)
				}
			}
			for _, id := range ids {
				if err := c.stopJob(id, *purge, *detach, *verbose); err != nil {
					return err
				}
			}
			return nil
		}
	},
}

func (c *call) stopJob(id string, purge, detach, verbose bool) error {
	var volumes []string
	if !detach {
		volumes = c.volumesOfJob(id)
	}
	reply, err := c.api.StopJob(c.ctx, id, purge)
	if err != nil {
		return err
	}
	c.warn(reply.Warnings)
	if detach {
		c.say("%s", reply.EvalID)
		return nil
	}
	log := c.startAllocLog(fmt.Sprintf("Waiting for the tasks of job %s to exit", id), reply.JobModifyIndex, verbose)
	defer log.stop()
	err = c.watch(log.progress, func(q api.Query) (api.Meta, bool, error) {
		allocs, meta, err := c.api.JobAllocs(c.ctx, id, q)
		if notFound(err) {
			return meta, true, nil
		}
		log.see(allocs)
		// Somebody may have run the job again since.
		return meta, !slices.ContainsFunc(allocs, func(a *api.AllocStub) bool { return !ended(a) && a.CreateIndex <= reply.JobModifyIndex }), err
	})
	deadline := time.Now().Add(releaseTimeout)
	for _, volume := range volumes {
		if err == nil {
			err = c.awaitRelease(log.progress, volume, id, deadline)
		}
	}
	if err == nil {
		log.log("Job %q is stopped", id)
	}
	return err
}

// volumesOfJob lists what the job has claimed. It only feeds the watching, so an error shortens the list.
func (c *call) volumesOfJob(id string) (volumes []string) {
	allocs, _, _ := c.api.JobAllocs(c.ctx, id, api.Query{})
	replaced := func(a *api.AllocStub) bool { return ended(a) && a.NextAllocation != "" }
	for _, stub := range slices.DeleteFunc(allocs, replaced) {
		alloc, _, _ := c.api.Alloc(c.ctx, stub.ID, api.Query{})
		for _, claim := range deref(alloc).Claims {
			volumes = append(volumes, claim.VolumeID)
		}
	}
	slices.Sort(volumes)
	return slices.Compact(volumes)
}

// awaitRelease does not fail on a release that is slow: the job has stopped, and the release needs no watcher.
func (c *call) awaitRelease(p *progress, volume, job string, deadline time.Time) error {
	return c.watch(p, func(q api.Query) (api.Meta, bool, error) {
		e, meta, err := c.api.ExplainVolume(c.ctx, volume, q)
		switch {
		case notFound(err) || api.StatusOf(err) == http.StatusForbidden:
		case err != nil:
			return meta, false, err
		case !slices.ContainsFunc(e.Claims, func(claim *api.Claim) bool { return claim.JobID == job }):
			p.log("Volume %s is released", volume)
		case time.Now().After(deadline):
			p.log("Volume %s is not released yet. To see why, run: %s", volume, c.suggest("volume explain", volume))
		default:
			if len(e.Steps) > 0 {
				p.set("Waiting: volume " + volume + ": " + stepLine(e.Steps[0]))
			}
			return meta, false, nil
		}
		return meta, true, nil
	})
}
