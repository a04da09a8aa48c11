package command

import (
	"fmt"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/parse/conf"
)

var volumeExpand = &spec{
	name:    "volume expand",
	args:    "VOLUME SIZE",
	summary: "Grow a volume",
	about: `It takes a whole ID, and the new size in all, such as 20GiB. A volume never shrinks. After a size that the
		provider refuses, a smaller one may be given.`,
	examples: []string{"volume expand db 20GiB"},
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, args []string) error {
			id := args[0]
			size, err := conf.ParseSize(args[1])
			if err != nil {
				return usageError{err}
			}
			reply, err := onVolume(c, "Expanding volume "+id, id, func() (*api.VolumesReply, error) {
				return c.api.ExpandVolume(c.ctx, id, size)
			})
			if err != nil {
				return c.wholeID(err, api.SearchVolumes, id)
			}
			return c.volumeWritten(out, id, reply, func(v *api.Volume) string {
				return fmt.Sprintf("Volume %q now holds %s", id, formatSize(max(v.Capacity, size)))
			})
		}
	},
}
