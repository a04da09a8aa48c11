package command

import (
	"cmp"
	"fmt"

	"github.com/pannier-io/pannier/api"
)

var volumeModify = &spec{
	name:    "volume modify",
	args:    "VOLUME [KEY=VALUE...]",
	summary: "Change a volume's mutable parameters",
	about: `It takes a whole ID. Keys that are left out keep their values. A change that the provider cannot make
		stays on record, and is tried now and then, until it is corrected or withdrawn.`,
	examples: []string{"volume modify db iops=3000", "volume modify -class fast db", "volume modify -withdraw db"},
	setup: func(f *flags) action {
		out := f.output()
		var change api.ModifyRequest
		f.StringVar(&change.Class, "class", "", "Take the mutable parameters of the class `NAME`.")
		f.BoolVar(&change.Withdraw, "withdraw", false, "Give up the change that is under way.")
		return func(c *call, args []string) (err error) {
			id := args[0]
			if change.Parameters, err = pairs(args[1:]).toMap("a parameter"); err != nil {
				return err
			}
			if change.Withdraw == (change.Class != "" || len(change.Parameters) > 0) {
				return usagef("give KEY=VALUE pairs or -class, or else -withdraw alone")
			}
			reply, err := onVolume(c, "Modifying volume "+id, id, func() (*api.VolumesReply, error) {
				return c.api.ModifyVolume(c.ctx, id, change)
			})
			if err != nil {
				return c.wholeID(err, api.SearchVolumes, id)
			}
			return c.volumeWritten(out, id, reply, func(v *api.Volume) string {
				return fmt.Sprintf("The mutable parameters of volume %q are: %s", id, cmp.Or(formatPairs(v.CurrentParameters), none))
			})
		}
	},
}
