package command

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/nomad/archive"
)

var operatorSnapshotSave = &spec{
	name:    "operator snapshot save",
	args:    "FILE",
	summary: "Write a backup of the cluster's state",
	about: `It holds jobs, volumes' records and secrets, but none of the volumes' data. FILE is replaced only by a
		backup that has arrived whole. The secrets are sealed, and new servers need "operator keys export" to open them.`,
	examples: []string{"operator snapshot save backup.snap"},
	setup: func(f *flags) action {
		query := f.stale()
		return func(c *call, args []string) error {
			if err := c.saveBackup(args[0], *query); err != nil {
				return err
			}
			c.say("State file written to %s", args[0])
			info, err := inspectBackup(args[0])
			if err == nil && len(info.NeedsKeys) > 0 {
				c.say("Its storage secrets are sealed with a key that it does not hold (%s).", neededKeys(info))
				c.say("To open them on new servers, keep an export apart from your backups: %s", exportKeys)
			}
			return err
		}
	},
}

func (c *call) saveBackup(path string, q api.Query) error {
	ctx, stop := signal.NotifyContext(c.ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer c.startProgress("Saving a backup to " + path).stop()
	err = errors.Join(c.api.SaveBackup(ctx, q, draft), draft.Sync(), draft.Close())
	if err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	return nil
}

var operatorSnapshotRestore = &spec{
	name:    "operator snapshot restore",
	args:    "FILE",
	summary: "Replace the cluster's state with a backup",
	about: `A damaged file is refused whole. Afterwards nothing is attached, detached or deleted until the nodes have said
		what they have mounted, or are fenced. What the backup was about to delete or make waits for "volume confirm".
		Secrets whose key the servers lack are listed: give them again, or use "operator keys import".`,
	examples: []string{"operator snapshot restore backup.snap"},
	setup: noFlags(func(c *call, args []string) error {
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		p := c.startProgress("Restoring " + args[0])
		reply, err := c.api.RestoreBackup(c.ctx, file)
		if p.stop(); err == nil {
			c.say("Snapshot Restored")
			c.printAfterRestore(reply)
		}
		return err
	}),
}

func (c *call) printAfterRestore(reply *api.KeysReply) {
	c.say("To see which volumes wait for a node or for you, run: %s volume status -stuck -namespace '*'", program)
	c.printLost(reply.Lost)
}

var operatorSnapshotInspect = &spec{
	name:     "operator snapshot inspect",
	args:     "FILE",
	summary:  "Check a backup and describe it, offline",
	examples: []string{"operator snapshot inspect backup.snap"},
	offline:  true,
	setup: func(f *flags) action {
		out := f.output()
		return func(c *call, args []string) error {
			info, err := inspectBackup(args[0])
			if err != nil {
				return err
			}
			return out.print(c, info, func() {
				c.fields(&table{
					{"Created", formatTime(info.CreatedAt)},
					{"Version", info.Version},
					{"Format", str(info.Format)},
					{"Index", str(info.Index)},
					{"Size", formatSize(info.Size)},
					{"Sealed Whole", str(info.Sealed)},
					{"Needs Keys", neededKeys(info)},
				})
			})
		}
	},
}

func inspectBackup(path string) (archive.Info, error) {
	file, err := os.Open(path)
	if err != nil {
		return archive.Info{}, err
	}
	defer file.Close()
	info, err := archive.Inspect(file)
	if err != nil {
		return info, fmt.Errorf("%s: %w", path, err)
	}
	return info, nil
}

func neededKeys(info archive.Info) string {
	var ids []string
	for _, id := range info.NeedsKeys {
		ids = append(ids, string(id))
	}
	return strings.Join(ids, ",")
}
