package command

import (
	"cmp"
	"fmt"

	"github.com/pannier-io/pannier/api"
)

var backupDelete = &spec{
	name:    "backup delete",
	args:    "BACKUP",
	summary: "Destroy a backup, or give up one that is under way",
	about: `It takes at least eight characters of the ID, and waits until the snapshots and the data in the repository are gone.
		It is refused while a restore or a verification reads the backup.`,
	examples: []string{"backup delete 4f1c9a02"},
	setup: func(f *flags) action {
		out, repository := f.output(), f.backupRepository()
		detach := f.Bool("detach", false, "Do not wait.")
		return func(c *call, args []string) error {
			p := c.startProgress("Deleting backup " + args[0])
			b, err := c.api.DeleteBackup(c.ctx, args[0], *repository)
			if err == nil && !*detach {
				err = c.awaitBackupGone(p, b.ID)
			}
			if p.stop(); err != nil {
				return err
			}
			return out.print(c, b, func() {
				if *detach {
					c.say("The deletion of backup %s goes on", b.ID)
				} else {
					c.say("Deleted backup %s", b.ID)
				}
			})
		}
	},
}

func (c *call) awaitBackupGone(p *progress, id string) error {
	return c.watch(p, func(q api.Query) (api.Meta, bool, error) {
		b, meta, err := c.recordedBackup(id, q)
		switch {
		case b == nil:
			return meta, true, err
		case b.CleanupError != "":
			return meta, true, fmt.Errorf("backup %s is not deleted yet, and that is tried again: %s", shortID(id), b.CleanupError)
		}
		p.set(fmt.Sprintf("Deleting backup %s: it waits for %s", shortID(id), cmp.Or(b.WaitsFor, "its data to be removed from the repository")))
		return meta, false, nil
	})
}
