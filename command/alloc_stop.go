package command

import "github.com/pannier-io/pannier/api"

var allocStop = &spec{
	name:     "alloc stop",
	args:     "ALLOC",
	summary:  "Stop an allocation, so that it is placed again",
	about:    `It watches until the job is whole again, and exits as "job run" does.`,
	examples: []string{"alloc stop 9d3e71b5"},
	setup: func(f *flags) action {
		detach, verbose := f.detach(), f.verbose()
		return func(c *call, args []string) error {
			c, alloc, err := c.findAlloc(args[0])
			if err != nil {
				return err
			}
			return c.replaceAlloc(&alloc.AllocStub, *detach, *verbose)
		}
	},
}

func (c *call) replaceAlloc(alloc *api.AllocStub, detach, verbose bool) error {
	reply, err := c.api.StopAlloc(c.ctx, alloc.ID)
	if err != nil {
		return err
	}
	if detach {
		c.say("%s", reply.EvalID)
		return nil
	}
	return c.followJob(alloc.JobID, reply.Index, placementTimeout, verbose)
}
