package command

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/convert"
	"github.com/pannier-io/pannier/internal/statebackup"
	"github.com/pannier-io/pannier/nomad/archive"
)

var operatorBackupList = &spec{
	name:     "operator backup list",
	args:     "FILE",
	summary:  "List a repository's backups of the cluster's state, the newest last",
	about:    "FILE is the repository's file. It runs restic on this machine, and needs no cluster.",
	examples: []string{"operator backup list cluster.hcl"},
	offline:  true,
	setup: func(f *flags) action {
		out, verbose := f.output(), f.verbose()
		return func(c *call, args []string) error {
			var all []statebackup.Backup
			if err := c.inStateRepository(args[0], func(ctx context.Context, r *statebackup.Repository) (err error) {
				all, err = r.List(ctx)
				return err
			}); err != nil {
				return err
			}
			t, id := newTable("ID", "Time", "Cluster", "Server", "Scheduled", "Size"), idFormat(*verbose)
			for _, b := range all {
				t.add(id(b.ID), formatTime(b.At), id(b.Cluster), b.Server, str(b.Scheduled), formatSize(b.Bytes))
			}
			return out.print(c, all, func() { c.table(t, "No backups of a cluster's state") })
		}
	},
}

var operatorBackupRestore = &spec{
	name:    "operator backup restore",
	args:    "FILE [ID]",
	summary: "Replace the cluster's state with a backup from a repository",
	about: `FILE is the repository's file, and the default is its newest backup. It runs restic on this machine, imports the backup's keys,
		and then does what "operator snapshot restore" does, but that your own token stays good. On new servers, start with
		"cluster init -recover -repository FILE", so that the old clients are let in.`,
	examples: []string{"operator backup restore cluster.hcl", "operator backup restore cluster.hcl 4f1c9a02"},
	setup: func(f *flags) action {
		out, yes := f.output(), f.yes()
		return func(c *call, args []string) error {
			b, contents, err := c.fetchStateBackup(args[0], append(args, "")[1])
			if err != nil {
				return err
			}
			var keys api.KeyExport
			if _, err := archive.Inspect(bytes.NewReader(contents.State)); err != nil {
				return fmt.Errorf("backup %s: %w", shortID(b.ID), err)
			}
			if json.Unmarshal(contents.Keys, &keys) != nil { // the error might quote a key
				return fmt.Errorf("the keys in backup %s cannot be read", shortID(b.ID))
			}
			if err := c.confirm(*yes, "This replaces every job, volume record and token of the cluster with those of backup %s, which server %s took at %s (%s). Go on?",
				shortID(b.ID), b.Server, formatTime(b.At), ago(b.At)); err != nil {
				return err
			}
			p := c.startProgress("Restoring backup " + shortID(b.ID))
			reply, err := c.api.ImportKeys(c.ctx, &keys)
			if err == nil {
				reply, err = c.api.RestoreBackupKeepingToken(c.ctx, bytes.NewReader(contents.State))
			}
			if p.stop(); err != nil {
				return err
			}
			restored := struct {
				Backup statebackup.Backup
				*api.KeysReply
			}{b, reply}
			return out.print(c, restored, func() {
				c.say("Restored backup %s, with its keys", shortID(b.ID))
				c.printAfterRestore(reply)
			})
		}
	},
}

var operatorBackupDelete = &spec{
	name:     "operator backup delete",
	args:     "FILE ID...",
	summary:  "Remove backups of the cluster's state from a repository",
	about:    "It is for those that retention leaves: taken by hand, or before a restore. FILE is the repository's file. It runs restic on this machine.",
	examples: []string{"operator backup delete cluster.hcl 4f1c9a02"},
	offline:  true,
	setup: func(f *flags) action {
		out, yes := f.output(), f.yes()
		return func(c *call, args []string) error {
			if err := c.confirm(*yes, "This removes %s of the cluster's state for good. Go on?", count(len(args)-1, "backup")); err != nil {
				return err
			}
			var ids []string
			if err := c.inStateRepository(args[0], func(ctx context.Context, r *statebackup.Repository) error {
				for _, prefix := range args[1:] {
					b, err := r.Find(ctx, prefix)
					if err != nil {
						return err
					}
					ids = append(ids, b.ID)
				}
				return r.Forget(ctx, ids)
			}); err != nil {
				return err
			}
			return out.print(c, ids, func() { c.say("Deleted %s", count(len(ids), "backup")) })
		}
	},
}

// fetchStateBackup takes the newest for an empty prefix.
func (c *call) fetchStateBackup(file, prefix string) (b statebackup.Backup, contents *statebackup.Contents, err error) {
	err = c.inStateRepository(file, func(ctx context.Context, r *statebackup.Repository) (err error) {
		if b, err = r.Find(ctx, prefix); err == nil {
			contents, _, err = r.Read(ctx, b.ID)
		}
		return err
	})
	return b, contents, err
}

func (c *call) inStateRepository(file string, use func(context.Context, *statebackup.Repository) error) error {
	given, err := c.readRepository(file)
	if err != nil {
		return err
	}
	config, err := convert.StateRepository(given)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	ctx, stop := signal.NotifyContext(c.ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	defer c.startProgress(fmt.Sprintf("Reading repository %q", config.Name)).stop()
	r, err := statebackup.Open(ctx, config, false)
	if err != nil {
		return err
	}
	defer r.Close()
	return use(ctx, r)
}
