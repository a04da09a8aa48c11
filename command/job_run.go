package command

import (
	"time"

	"github.com/pannier-io/pannier/api"
)

// placementTimeout is how long a job may go without a node before the watching ends.
const placementTimeout = 5 * time.Second

var jobRun = &spec{
	name:    "job run",
	aliases: []string{"run"},
	args:    "FILE",
	summary: "Run a job, or update it",
	about: `It follows the job's deployment until all its allocations are healthy, and says what they wait for. Interrupting it stops only the
		watching. A FILE of - is standard input.

		The exit status is 2 if some allocation finds no node, and 1 if one fails or the deployment does.
		Either way the job stays registered, and Pannier goes on as its update block says.`,
	examples: []string{"job run db.nomad.hcl", "job run -detach -var version=17 db.nomad.hcl"},
	setup: func(f *flags) action {
		f.forNomad("policy-override")
		var request api.JobRequest
		file, detach, verbose := f.jobFile(), f.detach(), f.verbose()
		printOnly := f.Bool("output", false, "Print the request as JSON in place of sending it.")
		timeout := f.Duration("placement-timeout", placementTimeout, "Stop watching once an allocation has found no node for `DURATION`.")
		f.Uint64Var(&request.JobModifyIndex, "check-index", 0, "Refuse unless the job's modify index is `N`; 0 means that the job must be new.")
		f.BoolVar(&request.PreserveCounts, "preserve-counts", false, "Keep the counts of the groups that exist.")
		return func(c *call, args []string) (err error) {
			// The server repeats the warnings, and adds its own.
			if request.Job, _, err = file.read(c, args[0]); err != nil {
				return err
			}
			if *printOnly {
				return new(output).data(c, struct{ Job *api.Job }{request.Job})
			}
			request.EnforceIndex = f.given("check-index")
			c = c.in(*request.Job.Namespace)
			reply, err := c.api.RegisterJob(c.ctx, request)
			if err != nil {
				return err
			}
			c.warn(reply.Warnings)
			if *detach {
				c.say("Job registration successful")
				c.say("Evaluation ID: %s", reply.EvalID)
				return nil
			}
			if isParent(request.Job) {
				progress, _, err := c.api.JobProgress(c.ctx, deref(request.Job.ID), api.Query{})
				c.say("Job registration successful. Next launch: %s", c.launchLine(request.Job, deref(progress).NextLaunch))
				return err
			}
			return c.followJob(deref(request.Job.ID), reply.EvalCreateIndex, *timeout, *verbose)
		}
	},
}

func (f *flags) detach() *bool { return f.Bool("detach", false, "Return at once, without watching.") }
