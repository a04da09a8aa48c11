package command

import (
	"fmt"
	"time"

	"github.com/pannier-io/pannier/api"
)

var jobDispatch = &spec{
	name:    "job dispatch",
	args:    "JOB [FILE]",
	summary: "Launch a parameterized job",
	about: `FILE is the payload, of up to 16 KiB, and - is standard input. It shows progress until the new job's tasks run, with the
		exit status of job run.`,
	examples: []string{"job dispatch -meta table=orders export", "job dispatch restore-table query.sql"},
	setup: func(f *flags) action {
		var request api.JobDispatchRequest
		meta, detach, verbose := f.pairs("meta", "Give the job the meta entry `KEY=VALUE`."), f.detach(), f.verbose()
		token := f.String("idempotency-token", "", "Launch nothing if one of the job's dispatches had `TOKEN`, and has yet to be collected.")
		f.StringVar(&request.IDPrefix, "id-prefix-template", "", "Put `TEXT` in the new job's ID.")
		f.IntVar(&request.Priority, "priority", 0, "Give the new job the priority `N`.")
		return func(c *call, args []string) (err error) {
			if request.Meta, err = meta.toMap("-meta"); err != nil {
				return err
			}
			if request.JobID = args[0]; len(args) > 1 {
				if _, request.Payload, err = c.read(args[1]); err != nil {
					return err
				}
			}
			launched, err := c.api.DispatchJob(c.ctx, request, *token)
			if err != nil {
				return c.wholeID(err, api.SearchJobs, args[0])
			}
			return c.followLaunch("Dispatched Job ID", launched, *detach, *verbose)
		}
	},
}

var jobPeriodicForce = &spec{
	name:     "job periodic force",
	args:     "JOB",
	summary:  "Launch a periodic job now",
	about:    "It does so even with prohibit_overlap, and leaves the schedule as it is.",
	examples: []string{"job periodic force vacuum"},
	setup: func(f *flags) action {
		detach, verbose := f.detach(), f.verbose()
		return func(c *call, args []string) error {
			launched, err := c.api.ForceJob(c.ctx, args[0])
			if err != nil {
				return c.wholeID(err, api.SearchJobs, args[0])
			}
			return c.followLaunch("Launched Job ID", launched, *detach, *verbose)
		}
	},
}

func (c *call) followLaunch(label string, launched *api.JobLaunch, detach, verbose bool) error {
	if c.say("%s = %s", label, launched.DispatchedJobID); launched.EvalID == "" {
		c.note("An earlier dispatch had that token, so nothing was launched.")
	}
	if detach || launched.EvalID == "" {
		return nil
	}
	return c.followJob(launched.DispatchedJobID, launched.EvalCreateIndex, placementTimeout, verbose)
}

// isParent reports whether the job runs nothing itself.
func isParent(job *api.Job) bool {
	return job.Periodic != nil || job.ParameterizedJob != nil && deref(job.ParentID) == ""
}

// launchLine says when a periodic or parameterized job runs.
func (c *call) launchLine(job *api.Job, next time.Time) string {
	switch id := deref(job.ID); {
	case deref(job.Stop):
		return "never, as it is stopped"
	case job.ParameterizedJob != nil && deref(job.ParentID) == "":
		return "on " + c.suggest("job dispatch", id)
	case next.IsZero():
		return "only on " + c.suggest("job periodic force", id)
	}
	return formatTime(next)
}

func (c *call) printLaunches(job *api.Job, progress *api.JobProgress) error {
	children, err := all(c, c.api.Jobs, api.Query{Prefix: deref(job.ID) + "/"})
	t := newTable("ID", "Status", "Submit Date")
	for _, child := range children {
		if child.ParentID == deref(job.ID) {
			t.add(child.ID, childState(child), formatTime(time.Unix(0, child.SubmitTime)))
		}
	}
	c.heading("Next launch")
	c.say("%s", c.launchLine(job, progress.NextLaunch))
	c.heading("Launched Jobs")
	c.table(t, "None yet, or none that has not been collected")
	return err
}

func childState(child *api.JobStub) string {
	if child.StatusDescription != "" {
		return fmt.Sprintf("%s (failed)", child.Status)
	}
	return jobState(child.Status, child.Stop)
}
