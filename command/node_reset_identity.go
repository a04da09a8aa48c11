package command

import "path/filepath"

var nodeResetIdentity = &spec{
	name:    "node reset-identity",
	summary: "Make a cloned machine a node of its own",
	about: `Run it on the clone, with its agent stopped. The agent then starts as a new node, with none of the original's
		allocations or claims, and kills any task that still runs from its folder. The old identity and state are set aside,
		not deleted. A server's state in the same folder is left alone.`,
	examples: []string{"node reset-identity -data-dir /var/lib/pannier"},
	offline:  true,
	setup: func(f *flags) action {
		out := f.output()
		dataDir := f.String("data-dir", "", "The agent's data_dir is `DIR`.")
		stateDir := f.String("state-dir", "", "The client's state_dir is `DIR`, if the agent's file sets one.")
		return func(c *call, _ []string) error {
			switch {
			case *stateDir != "":
			case *dataDir != "":
				*stateDir = filepath.Join(*dataDir, "client")
			default:
				return usagef("give -data-dir or -state-dir")
			}
			reset, err := resetIdentity(*stateDir)
			if err != nil {
				return err
			}
			return out.print(c, reset, func() {
				if reset.MovedTo == "" {
					c.say("The identity in %s has been reset already.", *stateDir)
				} else {
					c.say("The old identity and state are in %s.", reset.MovedTo)
				}
				c.say("The agent will start as a new node. If `%s cluster join` set it up, run that again first.", program)
			})
		}
	},
}

// identityReset is what the command prints as JSON.
type identityReset struct{ OldNodeID, MovedTo string }
