package command

import "github.com/pannier-io/pannier/api"

var volumeDelete = &spec{
	name:     "volume delete",
	args:     "VOLUME",
	summary:  "Destroy a volume and its data",
	about:    "It takes a whole ID, and is refused while the volume is in use.",
	examples: []string{"volume delete db", "volume delete -when-unused db", "volume delete -when-unused -undo db"},
	setup: func(f *flags) action {
		host := f.hostType()
		force := f.Bool("force", false, "With -type host, forget a volume whose node or disk is gone.")
		out, secretPairs := f.output(), f.secrets()
		whenUnused := f.Bool("when-unused", false, "Mark the volume: nothing new may use it, and it is deleted after its last release.")
		undo := f.Bool("undo", false, "Take that mark away.")
		return func(c *call, args []string) error {
			id := args[0]
			switch {
			case *force && (!*host || *whenUnused || *undo):
				return usagef("-force goes only with -type host; see volume deregister")
			case *host && !*whenUnused && !*undo:
				return c.deleteHostVolume(id, *force, out)
			}
			secrets, err := secretPairs.toMap("-secret")
			if err != nil {
				return err
			}
			outcome, err := onVolume(c, "Deleting volume "+id, id, func() (*api.Outcome, error) {
				switch {
				case *undo:
					return c.api.UndoDeleteVolume(c.ctx, id)
				case *whenUnused:
					return c.api.DeleteVolumeWhenUnused(c.ctx, id, secrets)
				}
				return c.api.DeleteVolume(c.ctx, id, secrets)
			})
			if err != nil {
				return c.wholeID(err, api.SearchVolumes, id)
			}
			return out.print(c, outcome, func() {
				switch {
				case *undo:
					c.say("Volume %q is no longer marked for deletion", id)
				case *whenUnused && outcome.Pending:
					c.say("Volume %q will be deleted as soon as nothing uses it", id)
					c.warn(outcome.Warnings)
					c.say("To keep it, run before then: %s", c.suggest("volume delete -when-unused -undo", id))
				case outcome.Pending:
					c.goesOn(id, *outcome)
				default:
					c.say("Successfully deleted volume %q!", id)
					c.warn(outcome.Warnings)
				}
			})
		}
	},
}
