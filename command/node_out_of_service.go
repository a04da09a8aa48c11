package command

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

var nodeOutOfService = &spec{
	name:    "node out-of-service",
	args:    "NODE",
	summary: "Declare that a down node is off, so that its volumes move at once",
	about: `This is your word that the machine cannot write: if it still runs, a volume may get two writers. It is
		refused unless the node is down. A node that comes back cleans up, and gets no work until -undo.

		NODE is a name, or at least 8 characters of an ID.`,
	examples: []string{"node out-of-service 4f1c2a9e", "node out-of-service -undo 4f1c2a9e"},
	setup: func(f *flags) action {
		out, yes := f.output(), f.yes()
		undo := f.Bool("undo", false, "Put the node back in service.")
		return func(c *call, args []string) error {
			node, err := c.nodeThatIsOff(args[0], *yes || *undo)
			if err != nil {
				return err
			}
			reply, err := c.api.SetNodeOutOfService(c.ctx, node.ID, !*undo)
			if err != nil {
				return err
			}
			return out.print(c, reply, func() {
				if *undo {
					c.say("Node %s is back in service", named(node.Name, node.ID))
				} else {
					c.say("Node %s is out of service. Volumes to be detached from it: %s", named(node.Name, node.ID), attachedVolumes(node))
					c.say("Once it is repaired, run: %s node out-of-service -undo %s", program, shortID(node.ID))
				}
				c.warn(reply.Warnings)
			})
		}
	},
}

// nodeThatIsOff finds a node, and has the user confirm that it is off.
func (c *call) nodeThatIsOff(word string, yes bool) (*api.Node, error) {
	node, err := c.findNode(word, shortIDLength)
	if err != nil {
		return nil, err
	}
	if !yes && node.Status == string(structs.NodeReady) {
		return nil, fmt.Errorf("node %s is %s, not down: to take it out of use, drain it", named(node.Name, node.ID), node.Status)
	}
	return node, c.confirm(yes, "Node %s at %s went down %s. Its volumes (%s) will be detached without an unmount: "+
		"if it is still running, their data may be damaged. Have you made sure that it is off?",
		named(node.Name, node.ID), node.Address, ago(node.StatusSince), attachedVolumes(node))
}

func attachedVolumes(node *api.Node) string {
	var ids []string
	for _, attachment := range node.Attachments {
		ids = append(ids, attachment.VolumeID)
	}
	return cmp.Or(strings.Join(ids, ", "), "none")
}
