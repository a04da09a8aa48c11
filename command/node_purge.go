package command

var nodePurge = &spec{
	name:    "node purge",
	args:    "NODE",
	summary: "Forget a down node that is gone for good",
	about: `Like "node out-of-service", this is your word that the machine is off, and its volumes move at once.
		A certificate that the node got from "cluster join" ends with it. If the node has the only copy of a volume,
		the command names that and asks again.
		NODE is a name, or at least 8 characters of an ID.`,
	examples: []string{"node purge 4f1c2a9e"},
	setup: func(f *flags) action {
		out, yes := f.output(), f.yes()
		return func(c *call, args []string) error {
			node, err := c.nodeThatIsOff(args[0], *yes)
			if err != nil {
				return err
			}
			if loss := purgeLoss(node); loss != "" {
				if err := c.confirm(*yes, "%s Purge it all the same?", loss); err != nil {
					return err
				}
			}
			reply, err := c.api.PurgeNode(c.ctx, node.ID)
			if err != nil {
				return err
			}
			return out.print(c, reply, func() {
				c.say("Node %s is purged. Volumes to be detached from it: %s", named(node.Name, node.ID), attachedVolumes(node))
				c.warn(reply.Warnings)
			})
		}
	},
}
