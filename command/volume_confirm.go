package command

import (
	"strings"

	"github.com/pannier-io/pannier/api"
)

var volumeConfirm = &spec{
	name:    "volume confirm",
	args:    "VOLUME",
	summary: "Let a volume go on that the restore of a backup has held",
	about: `A restore deletes nothing and makes nothing until you say so. This takes a whole ID. See "volume explain" first:
		it says what is held, and a deletion that you confirm destroys the disk.`,
	examples: []string{"volume confirm db"},
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, args []string) error {
			id := args[0]
			outcome, err := c.api.ConfirmVolume(c.ctx, id)
			if err != nil {
				return c.wholeID(err, api.SearchVolumes, id)
			}
			return out.print(c, outcome, func() {
				if len(outcome.Changes) == 0 {
					c.say("Nothing of volume %q was held", id)
				} else {
					c.say("Volume %q is confirmed: %s", id, strings.Join(outcome.Changes, "; "))
				}
			})
		}
	},
}
