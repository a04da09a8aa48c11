package command

import (
	"strconv"

	"github.com/pannier-io/pannier/api"
)

var jobScale = &spec{
	name:     "job scale",
	args:     "JOB GROUP [COUNT]",
	summary:  "Change a group's count",
	about:    "For a job of one group, GROUP may be left out. It makes a new version of the job, and restarts nothing. The volumes of the allocations that it stops are kept.",
	examples: []string{"job scale web 5", "job scale db replicas 2"},
	setup: func(f *flags) action {
		detach, verbose := f.detach(), f.verbose()
		return func(c *call, args []string) error {
			count, err := strconv.Atoi(args[len(args)-1])
			if err != nil {
				return usagef("COUNT is %q, which is no number", args[len(args)-1])
			}
			job, _, err := c.api.Job(c.ctx, args[0], api.Query{})
			switch {
			case err != nil:
				return c.wholeID(err, api.SearchJobs, args[0])
			case len(args) == 2 && len(job.TaskGroups) > 1:
				return usagef("the job has several groups, so name one")
			case len(args) == 2:
				args[1] = deref(job.TaskGroups[0].Name)
			}
			reply, err := c.api.ScaleJob(c.ctx, args[0], args[1], count)
			if err != nil {
				return err
			}
			if c.warn(reply.Warnings); *detach {
				c.say("Evaluation ID: %s", reply.EvalID)
				return nil
			}
			return c.followJob(args[0], reply.EvalCreateIndex, placementTimeout, *verbose)
		}
	},
}
