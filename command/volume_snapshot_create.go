package command

import (
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/pannier-io/pannier/api"
)

var volumeSnapshotCreate = &spec{
	name:     "volume snapshot create",
	args:     "VOLUME [NAME]",
	summary:  "Take a snapshot of a volume, and wait until it is ready",
	about:    "NAME must be new, and defaults to the volume's ID and the time. To restore, give it as snapshot_id in a new volume's specification.",
	examples: []string{"volume snapshot create db before-upgrade"},
	setup: func(f *flags) action {
		f.forNomad("verbose")
		out, secrets := f.output(), f.secrets()
		parameters := f.pairs("parameter", "Pass the parameter `KEY=VALUE` to the plugin.")
		return func(c *call, args []string) error {
			c, id, err := c.findVolume(args[0])
			if err != nil {
				return err
			}
			want := &api.Snapshot{SourceVolumeID: id, RequestID: uuid.NewString(), Name: id + "-" + time.Now().UTC().Format("20060102-150405")}
			if len(args) > 1 {
				want.Name = args[1]
			}
			if want.Secrets, err = secrets.toMap("-secret"); err != nil {
				return err
			}
			if want.Parameters, err = parameters.toMap("-parameter"); err != nil {
				return err
			}
			snapshot, err := onVolume(c, fmt.Sprintf("Waiting for snapshot %s to be ready", want.Name), id, func() (*api.Snapshot, error) {
				for {
					// Each request waits a while on the server.
					if snapshot, err := c.api.CreateSnapshot(c.ctx, want); err != nil || snapshot.IsReady {
						return snapshot, err
					}
				}
			})
			if err != nil {
				return err
			}
			return out.print(c, snapshot, func() { c.table(snapshotTable([]*api.Snapshot{snapshot}), "") })
		}
	},
}
