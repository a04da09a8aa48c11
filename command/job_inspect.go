package command

import "github.com/pannier-io/pannier/api"

var jobInspect = &spec{
	name:     "job inspect",
	aliases:  []string{"inspect"},
	args:     "JOB",
	summary:  "Print a job as the cluster holds it",
	about:    `With no flag the job is wrapped as in a request, so that "job run" can read it back.`,
	examples: []string{"job inspect db", "job inspect -t '{{.Version}}' db"},
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, args []string) error {
			c, id, err := c.findJob(args[0])
			if err != nil {
				return err
			}
			job, _, err := c.api.Job(c.ctx, id, api.Query{})
			if err != nil {
				return err
			}
			if out.forPrograms() {
				return out.data(c, job)
			}
			return out.data(c, struct{ Job *api.Job }{job})
		}
	},
}
