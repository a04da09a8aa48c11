package command

import "github.com/pannier-io/pannier/api"

var nodeEligibility = &spec{
	name:     "node eligibility",
	args:     "[NODE]",
	summary:  "Say whether a node may be given new work",
	about:    "What runs there already is left alone.",
	examples: []string{"node eligibility -disable 4f1c2a9e"},
	setup: func(f *flags) action {
		self := f.self()
		enable := f.Bool("enable", false, "Make the node eligible.")
		disable := f.Bool("disable", false, "Make the node ineligible.")
		return func(c *call, args []string) error {
			if *enable == *disable {
				return usagef("give either -enable or -disable")
			}
			node, err := c.givenNode(args, *self)
			if err != nil {
				return err
			}
			reply, err := c.api.SetNodeEligible(c.ctx, node.ID, *enable)
			if err != nil {
				return err
			}
			state := api.Ineligible
			if *enable {
				state = api.Eligible
			}
			c.say("Node %q scheduling eligibility set: %s for scheduling", node.ID, state)
			c.warn(reply.Warnings)
			return nil
		}
	},
}
