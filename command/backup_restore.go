package command

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
)

var backupRestore = &spec{
	name:    "backup restore",
	args:    "ID",
	summary: "Put a backup's data back, in place or as new volumes",
	about: `It fills new disks while the jobs run on, and then stops the volumes' users, swaps the disks and starts them again.
		Each old disk stays as volume ID-before-TIME. A volume that does not exist is made, and jobs wait for it.
		If this command is interrupted, the restore goes on.`,
	examples: []string{
		"backup restore 4f1c9a2e", "backup restore -repository offsite -prefix test- 4f1c9a2e", "backup restore -class fast 4f1c9a2e", "backup restore -cancel 4f1c9a2e",
	},
	setup: func(f *flags) action {
		options, yes := newRestoreOptions(f), f.yes()
		f.StringVar(&options.request.Prefix, "prefix", "", "Make new volumes, each named `P` and its name in the backup, and leave the present ones alone.")
		cancel := f.Bool("cancel", false, "Give up on the restore or verification with this ID, or of this backup, unless it has swapped already.")
		return func(c *call, args []string) error {
			if *cancel {
				return cancelRestore(c, options.out, args[0])
			}
			request, err := options.read(c)
			if err != nil {
				return err
			}
			backup := args[0]
			if !*yes {
				if backup, request.Replaces, err = askToRestore(c, backup, request); err != nil {
					return err
				}
			}
			started, err := c.api.StartRestore(c.ctx, backup, request)
			if err != nil {
				return err
			}
			return options.follow(c, started)
		}
	},
}

var backupVerify = &spec{
	name:     "backup verify",
	args:     "ID",
	summary:  "Prove that a backup restores",
	about:    `It restores to new volumes, compares them with the backup, and deletes them. "backup status" shows the outcome afterwards.`,
	examples: []string{"backup verify 4f1c9a2e", "backup verify -class cheap 4f1c9a2e"},
	setup: func(f *flags) action {
		options := newRestoreOptions(f)
		return func(c *call, args []string) error {
			request, err := options.read(c)
			if err != nil {
				return err
			}
			started, err := c.api.VerifyBackup(c.ctx, args[0], request)
			if err != nil {
				return err
			}
			return options.follow(c, started)
		}
	},
}

// restoreOptions are the flags that a restore and a verification share.
type restoreOptions struct {
	request api.RestoreRequest
	out     *output
	secrets *pairs
	detach  *bool
}

func newRestoreOptions(f *flags) *restoreOptions {
	o := &restoreOptions{out: f.output(), secrets: f.secrets(), detach: f.Bool("detach", false, "Do not wait for it.")}
	f.StringVar(&o.request.Repository, "repository", "", "Look for the backup in the repository `NAME`, as on a new cluster.")
	f.StringVar(&o.request.Class, "class", "", "Make the new disks from the class `NAME`.")
	f.StringVar(&o.request.PluginID, "plugin", "", "Make the new disks with the plugin `ID`.")
	f.StringVar(&o.request.NodeID, "node", "", "Make the new disks where `NODE` can reach them.")
	return o
}

func (o *restoreOptions) read(c *call) (request api.RestoreRequest, err error) {
	if request = o.request; request.NodeID != "" {
		node, err := c.findNode(request.NodeID, 1)
		if err != nil {
			return request, err
		}
		request.NodeID = node.ID
	}
	request.Secrets, err = o.secrets.toMap("-secret")
	return request, err
}

// askToRestore shows what the restore would do. It returns the backup's whole ID, and the volumes that the user has agreed to replace.
func askToRestore(c *call, backup string, request api.RestoreRequest) (id string, replaces []string, err error) {
	request.DryRun, replaces = true, []string{}
	plan, err := c.api.StartRestore(c.ctx, backup, request)
	if err != nil {
		return "", nil, err
	}
	for _, v := range plan.Volumes {
		verb := "Makes"
		if v.Replaces {
			verb, replaces = "Replaces", append(replaces, v.VolumeID)
		}
		c.note("%s volume %q with %s", verb, v.VolumeID, describeNewDisk(v))
	}
	question := "Restore backup " + plan.BackupID + "?"
	if len(replaces) > 0 {
		question = "What was written since the backup stays only on the old disks, which are kept " + keptFor(plan.Keep) + ". " + question
	}
	return plan.BackupID, replaces, c.confirm(false, "%s", question)
}

func (o *restoreOptions) follow(c *call, r *api.Restore) (err error) {
	if *o.detach {
		return o.out.print(c, r, func() { c.say("Started %s %s", r.Kind, r.ID) })
	}
	if r, err = awaitRestore(c, r); err != nil {
		return fmt.Errorf("%w\nThe %s goes on. To give it up: %s", err, r.Kind, c.suggest("backup restore -cancel", shortID(r.ID)))
	}
	if err := o.out.print(c, r, func() { showRestore(c, r) }); err != nil || r.Phase == "done" {
		return err
	}
	if r.Error == "" {
		return fmt.Errorf("the %s of backup %s was cancelled", r.Kind, r.BackupID)
	}
	return fmt.Errorf("the %s of backup %s failed: %s", r.Kind, r.BackupID, r.Error)
}

// awaitRestore returns the restore once it has ended, and its new disks are swapped in or gone. It is never nil.
func awaitRestore(c *call, r *api.Restore) (*api.Restore, error) {
	p := c.startProgress(restoreStatus(r))
	defer p.stop()
	var ended time.Time
	err := c.watch(p, func(q api.Query) (api.Meta, bool, error) {
		now, meta, err := c.api.Restore(c.ctx, r.ID, q)
		if err != nil {
			return meta, false, err
		}
		if r = now; r.Ended && ended.IsZero() {
			ended = time.Now()
		}
		p.set(restoreStatus(r))
		return meta, r.Ended && (len(leftovers(r.Volumes)) == 0 || time.Since(ended) > cleanUpWait), nil
	})
	return r, err
}

func restoreStatus(r *api.Restore) string {
	switch {
	case r.Ended:
		return "Deleting the new disks"
	case r.Progress != nil:
		return "Filling the new disks: " + copyProgress(r.Progress)
	case r.WaitsFor != "":
		return "Waiting for " + r.WaitsFor
	}
	return "The " + r.Kind + " is " + r.Phase
}

func showRestore(c *call, r *api.Restore) {
	warnOfLeftovers(c, r.Volumes)
	if r.Phase != "done" {
		return
	}
	for _, v := range r.Volumes {
		switch {
		case v.OldVolumeID != "":
			c.say("Volume %q is restored. %s", v.VolumeID, oldDisk(v, r.Keep))
		case v.VolumeID != "":
			c.say("Volume %q is restored", v.VolumeID)
		}
	}
	if r.Kind == "verification" {
		c.say("Backup %s is verified: %s restored", r.BackupID, count(len(r.Volumes), "volume"))
	}
}

func cancelRestore(c *call, out *output, prefix string) error {
	restores, err := all(c, c.api.Restores, api.Query{})
	if err != nil {
		return err
	}
	restores = slices.DeleteFunc(restores, func(r *api.Restore) bool {
		return !strings.HasPrefix(r.ID, prefix) && (r.Ended || !strings.HasPrefix(r.BackupID, prefix))
	})
	switch len(restores) {
	case 0:
		return fmt.Errorf("no restore or verification is under way with the ID %q, or of that backup", prefix)
	case 1:
	default:
		var ids []string
		for _, r := range restores {
			ids = append(ids, r.Kind+" "+r.ID)
		}
		return fmt.Errorf("%q fits several: %s", prefix, strings.Join(ids, ", "))
	}
	r, err := c.api.CancelRestore(c.ctx, restores[0].ID)
	if err == nil {
		r, err = awaitRestore(c, r)
	}
	if err != nil {
		return err
	}
	return out.print(c, r, func() {
		showRestore(c, r)
		c.say("The %s of backup %s has ended, and no disk was swapped", r.Kind, r.BackupID)
	})
}
