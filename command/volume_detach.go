package command

import (
	"fmt"
	"time"

	"github.com/pannier-io/pannier/api"
)

var volumeDetach = &spec{
	name:    "volume detach",
	args:    "VOLUME NODE",
	summary: "Release a volume from a node now, or say why that cannot be",
	about: `It takes a volume's whole ID, and the name or ID of a node, which need no longer exist. It never detaches
		from a node that may still be writing; for one that is off, see "node out-of-service".`,
	examples: []string{"volume detach db 4f1c2a9e"},
	setup: func(f *flags) action {
		out, force, yes := f.output(), f.force(), f.yes()
		return func(c *call, args []string) error {
			id := args[0]
			node, err := c.nodeOfVolume(id, args[1])
			if err != nil {
				return c.wholeID(err, api.SearchVolumes, id)
			}
			if err := c.confirm(*yes || !*force, abandonQuestion, id); err != nil {
				return err
			}
			reply, err := onVolume(c, "Detaching volume "+id, id, func() (*api.ReleaseReply, error) {
				return c.api.DetachVolume(c.ctx, id, node, *force)
			})
			if err != nil {
				return err
			}
			err = out.print(c, reply, func() {
				switch {
				case reply.Pending:
				case len(reply.Changes) == 0:
					c.say("Volume %q was not attached to node %s, so nothing was done", id, args[1])
				default:
					c.say("Volume %q is released from node %s", id, args[1])
				}
				c.printRelease(reply)
				c.printSteps(reply.Steps, time.Now())
			})
			if err == nil && reply.Pending {
				return fmt.Errorf("volume %q is not detached yet; Pannier keeps trying", id)
			}
			return err
		}
	},
}

// nodeOfVolume turns a node's name into its ID by the volume's own records, which outlive the node.
func (c *call) nodeOfVolume(id, word string) (string, error) {
	v, _, err := c.api.Volume(c.ctx, id, api.Query{})
	if err != nil {
		return "", err
	}
	var matches []match
	for node, name := range sorted(c.nodeNames(v.Claims, v.Attachments, nil)) {
		if name == word {
			matches = append(matches, match{id: node})
		}
	}
	if len(matches) == 0 {
		return word, nil
	}
	m, err := pick("node", word, matches)
	return m.id, err
}
