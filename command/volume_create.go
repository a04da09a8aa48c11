package command

import (
	"cmp"
	"context"
	"fmt"

	"github.com/pannier-io/pannier/api"
)

var volumeCreate = &spec{
	name:    "volume create",
	args:    "FILE",
	summary: "Make a volume at its provider, or update it",
	about: `FILE is a specification in HCL or JSON, or - for standard input. Giving the same one again changes
		nothing. An edited one says what changed, and may grow or modify the volume. One with type = "host" makes a
		new dynamic host volume each time, unless it has an id.`,
	examples: []string{"volume create volume.hcl"},
	setup: func(f *flags) action {
		return submitVolume(f, "Creating", true, (*api.Client).CreateVolume, func(v *api.Volume) string {
			return fmt.Sprintf("Created external volume %s with ID %s", v.ExternalID, v.ID)
		})
	},
}

type volumeSubmitter func(*api.Client, context.Context, *api.VolumeSpec) (*api.VolumesReply, error)

// submitVolume is the setup of a command that sends a specification.
func submitVolume(f *flags, doing string, hostAllowed bool, submit volumeSubmitter, made func(*api.Volume) string) action {
	f.forNomad("policy-override")
	out := f.output()
	return func(c *call, args []string) error {
		volume, host, err := c.readVolumeSpec(args[0], hostAllowed)
		if err != nil {
			return err
		}
		if host != nil {
			return c.createHostVolume(host, out)
		}
		volume.Namespace = cmp.Or(volume.Namespace, c.api.Namespace())
		c = c.in(volume.Namespace)
		// This only chooses the words, and a token may write what it cannot read.
		before, _, _ := c.api.Volume(c.ctx, volume.ID, api.Query{})
		reply, err := onVolume(c, doing+" volume "+volume.ID, volume.ID, func() (*api.VolumesReply, error) {
			return submit(c.api, c.ctx, volume)
		})
		if err != nil {
			return err
		}
		return c.volumeWritten(out, volume.ID, reply, func(v *api.Volume) string {
			switch {
			case deref(before).ExternalID == "":
				reply.Changes = nil
				return made(v)
			case len(reply.Changes) == 0:
				return fmt.Sprintf("Volume %q is unchanged", v.ID)
			}
			return fmt.Sprintf("Volume %q updated", v.ID)
		})
	}
}

// volumeWritten reports on a write that is done, or still under way.
func (c *call) volumeWritten(out *output, id string, reply *api.VolumesReply, done func(*api.Volume) string) error {
	return out.print(c, reply, func() {
		if reply.Pending {
			c.goesOn(id, reply.Outcome)
			return
		}
		for _, v := range reply.Volumes {
			c.say("%s", done(v))
		}
		c.outcome(reply.Outcome)
	})
}

// goesOn tells of work that is recorded but not finished. The warnings say what it waits for.
func (c *call) goesOn(id string, outcome api.Outcome) {
	c.say("The request is recorded, and the work on volume %q goes on", id)
	c.outcome(outcome)
	c.say("To follow it, run: %s", c.suggest("volume explain", id))
}
