package command

import (
	"slices"
	"strconv"
	"time"

	"github.com/pannier-io/pannier/api"
)

var jobHistory = &spec{
	name:     "job history",
	args:     "JOB",
	summary:  "List a job's versions, and say which are stable and which have their data kept",
	examples: []string{"job history -p db"},
	setup: func(f *flags) action {
		out := f.output()
		diffs := f.Bool("p", false, "Show what each changed.")
		only := f.Uint64("version", 0, "Show only version `N`.")
		return func(c *call, args []string) error {
			c, id, err := c.findJob(args[0])
			if err != nil {
				return err
			}
			history, _, err := c.api.JobVersions(c.ctx, id, *diffs, api.Query{})
			if err != nil {
				return err
			}
			shown := slices.DeleteFunc(slices.Clone(history.Versions), func(j *api.Job) bool { return f.given("version") && *j.Version != *only })
			return out.print(c, shown, func() {
				t := newTable("Version", "Stable", "Data Kept", "Stopped", "Submit Date")
				for _, j := range shown {
					t.add(str(*j.Version), str(deref(j.Stable)), str(slices.Contains(history.WithData, *j.Version)), str(deref(j.Stop)), formatTime(time.Unix(0, deref(j.SubmitTime))))
				}
				c.table(t, "No such version")
				for i, diff := range history.Diffs {
					if slices.Contains(shown, history.Versions[i]) {
						c.heading("Version %d", *history.Versions[i].Version)
						c.printDiff(diff, false)
					}
				}
			})
		}
	},
}

var jobRevert = &spec{
	name:    "job revert",
	args:    "JOB VERSION",
	summary: "Take a job back to one of its versions, and perhaps to its data",
	about: `It makes a new version that asks for what the old one did, and watches as "job run" does.
		With -data the tasks stop, and the volumes get disks made from the snapshots that revert_data took. The disks that they give up are kept for keep_replaced.`,
	examples: []string{"job revert web 4", "job revert -data db 7"},
	setup: func(f *flags) action {
		detach, verbose, yes := f.detach(), f.verbose(), f.yes()
		data := f.Bool("data", false, "Bring the volumes back too, as they were when the job left that version.")
		return func(c *call, args []string) error {
			version, err := strconv.ParseUint(args[1], 10, 64)
			if err != nil {
				return usagef("VERSION is %q, which is no number", args[1])
			}
			job, _, err := c.api.Job(c.ctx, args[0], api.Query{})
			if err != nil {
				return c.wholeID(err, api.SearchJobs, args[0])
			}
			if err := c.confirm(*yes || !*data, "The volumes of job %q will be without all that was written since it left version %d. Go on?", args[0], version); err != nil {
				return err
			}
			reply, err := c.api.RevertJob(c.ctx, api.JobRevertRequest{JobID: args[0], JobVersion: version, EnforcePriorVersion: job.Version, Data: *data})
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
