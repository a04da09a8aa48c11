package command

var volumeSnapshotDelete = &spec{
	name:     "volume snapshot delete",
	args:     "PLUGIN SNAPSHOT",
	summary:  "Destroy a snapshot",
	about:    "SNAPSHOT is its name, or the provider's whole ID.",
	examples: []string{"volume snapshot delete local before-upgrade"},
	setup: func(f *flags) action {
		out, secretPairs := f.output(), f.secrets()
		return func(c *call, args []string) error {
			secrets, err := secretPairs.toMap("-secret")
			if err != nil {
				return err
			}
			p := c.startProgress("Deleting snapshot " + args[1])
			outcome, err := c.api.DeleteSnapshot(c.ctx, args[0], args[1], secrets)
			p.stop()
			if err != nil {
				return err
			}
			return out.print(c, outcome, func() {
				if outcome.Pending {
					c.say("The request is recorded, and the deletion of snapshot %q goes on", args[1])
				} else {
					c.say("Deleted snapshot %q", args[1])
				}
				c.warn(outcome.Warnings)
			})
		}
	},
}
