package command

import "github.com/pannier-io/pannier/api"

var volumeDeregister = &spec{
	name:     "volume deregister",
	args:     "VOLUME",
	summary:  "Forget a volume, and leave its data with the provider",
	about:    "It takes a whole ID, and is refused while the volume is in use.",
	examples: []string{"volume deregister db"},
	setup: func(f *flags) action {
		out, force, yes := f.output(), f.force(), f.yes()
		return func(c *call, args []string) error {
			id := args[0]
			if err := c.confirm(*yes || !*force, abandonQuestion, id); err != nil {
				return err
			}
			reply, err := onVolume(c, "Deregistering volume "+id, id, func() (*api.ReleaseReply, error) {
				return c.api.DeregisterVolume(c.ctx, id, *force)
			})
			if err != nil {
				return c.wholeID(err, api.SearchVolumes, id)
			}
			return out.print(c, reply, func() {
				c.say("Successfully deregistered volume %q!", id)
				c.printRelease(reply)
			})
		}
	},
}

const abandonQuestion = "With -force, Pannier forgets attachments of volume %q that the provider has not " +
	"detached, and never tries again. Is that provider gone for good?"

func (f *flags) force() *bool {
	return f.Bool("force", false, "Abandon attachments whose provider will never answer again. Refused while a task may be running.")
}

func (c *call) printRelease(reply *api.ReleaseReply) {
	c.outcome(reply.Outcome)
	c.section("Abandoned (the provider may still have these attached)", attachmentTable(reply.Abandoned))
}
