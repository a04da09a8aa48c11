package command

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pannier-io/pannier/api"
)

// cleanupWait is how long a command waits for what a backup has to remove, before it says that this goes on.
const cleanupWait = 20 * time.Second

var backupCreate = &spec{
	name:    "backup create",
	args:    "[VOLUME...]",
	summary: "Back up a job's volumes, or some volumes, at one instant",
	about: `It waits, and prints the backup's ID as its last word. A job gets one backup for each allocation that has
		volumes of its own, each of its own instant. Volumes that are named together are of one instant, whoever writes to them.
		Without a repository, here or in the group's backup block, the backup keeps its snapshots at the provider.
		No retention removes a backup that is taken by hand.`,
	examples: []string{"backup create -repository offsite -job db", "backup create db-data db-log"},
	setup: func(f *flags) action {
		out := f.output()
		var r api.BackupRequest
		f.StringVar(&r.JobID, "job", "", "Back up the lasting volumes of `JOB`.")
		f.StringVar(&r.Group, "group", "", "Back up only those of the job's `GROUP`.")
		f.StringVar(&r.Repository, "repository", "", "Copy the data to `REPOSITORY`.")
		f.DurationVar(&r.MaxPause, "max-pause", 0, "Hold the tasks still for `DURATION` at most, whatever their backup block says.")
		detach := f.Bool("detach", false, "Do not wait.")
		return func(c *call, args []string) error {
			c, err := c.completeBackupRequest(&r, args)
			if err != nil {
				return err
			}
			started, err := c.api.CreateBackups(c.ctx, r)
			if err != nil {
				return err
			}
			if *detach {
				return out.print(c, started, func() {
					for _, b := range started {
						c.say("Started backup %s", b.ID)
					}
				})
			}
			return c.awaitBackups(started, out)
		}
	},
}

// completeBackupRequest returns the call in the namespace of what is to be backed up.
func (c *call) completeBackupRequest(r *api.BackupRequest, volumes []string) (_ *call, err error) {
	switch {
	case (r.JobID == "") == (len(volumes) == 0):
		return nil, usagef("give either -job or VOLUME")
	case r.JobID != "":
		c, r.JobID, err = c.findJob(r.JobID)
		return c, err
	case r.Group != "":
		return nil, usagef("-group needs -job")
	}
	r.Volumes = make([]string, len(volumes))
	for i := 0; i < len(volumes) && err == nil; i++ {
		c, r.Volumes[i], err = c.findVolume(volumes[i])
	}
	return c, err
}

func (c *call) awaitBackups(all []*api.Backup, out *output) error {
	p := c.startProgress("Backing up")
	var failures []error
	for i, started := range all {
		b, err := c.awaitBackup(p, started)
		switch {
		case err != nil:
			p.stop()
			return fmt.Errorf("backup %s goes on, but the wait for it has ended: %w", started.ID, err)
		case b == nil || b.Status == api.BackupDeleting:
			failures = append(failures, fmt.Errorf("backup %s of %s was cancelled", shortID(started.ID), backupSubject(started)))
		case b.Status != api.BackupGood:
			failures = append(failures, fmt.Errorf("backup %s of %s failed: %s", shortID(b.ID), backupSubject(b), b.Error))
		}
		all[i] = cmp.Or(b, started)
	}
	p.stop()
	for _, b := range all {
		c.warn(backupWarnings(b)...)
	}
	return errors.Join(append(failures, out.print(c, all, func() {
		for _, b := range all {
			if b.Status == api.BackupGood {
				c.say("Backed up %s %s as %s", backupSubject(b), backupPlace(b), b.ID)
			}
		}
	}))...)
}

// awaitBackup waits for the backup's outcome, and a while for its clean-up. It returns nil if the backup is gone.
func (c *call) awaitBackup(p *progress, b *api.Backup) (_ *api.Backup, err error) {
	var ended time.Time
	err = c.watch(p, func(q api.Query) (api.Meta, bool, error) {
		now, meta, err := c.recordedBackup(b.ID, q)
		if err != nil {
			return meta, false, err
		}
		if b = now; b == nil {
			return meta, true, nil
		}
		if p.set(fmt.Sprintf("Backup of %s: %s", backupSubject(b), backupActivity(b))); !b.EndedAt.IsZero() {
			ended = cmp.Or(ended, time.Now())
		}
		return meta, !b.Unfinished || !ended.IsZero() && time.Since(ended) > cleanupWait, nil
	})
	return b, err
}

// recordedBackup returns nil if the cluster has no record of it, and asks no repository.
func (c *call) recordedBackup(id string, q api.Query) (*api.Backup, api.Meta, error) {
	q.Prefix = id
	found, meta, err := c.api.Backups(c.ctx, "", q)
	if len(found) == 0 {
		return nil, meta, err
	}
	return found[0], meta, err
}

func backupSubject(b *api.Backup) string {
	if b.Group != "" {
		return fmt.Sprintf("%s.%s[%d]", b.JobID, b.Group, b.Index)
	}
	return backupVolumes(b)
}

func backupVolumes(b *api.Backup) string {
	var ids []string
	for _, v := range b.Volumes {
		ids = append(ids, v.ID)
	}
	return strings.Join(ids, ", ")
}

func backupPlace(b *api.Backup) string {
	var facts []string
	place := "in snapshots"
	if b.Repository != "" {
		place = "to repository " + b.Repository
		facts = append(facts, cmp.Or(formatSize(b.Bytes), "0 B")+", of which "+cmp.Or(formatSize(b.AddedBytes), "0 B")+" is new")
	}
	if b.Paused > 0 {
		facts = append(facts, "paused for "+b.Paused.Round(time.Millisecond).String())
	}
	if len(facts) == 0 {
		return place
	}
	return place + " (" + strings.Join(facts, "; ") + ")"
}

func backupActivity(b *api.Backup) string {
	switch {
	case b.Progress != nil && b.Progress.Total > 0:
		return b.Status + ", " + copyProgress(b.Progress)
	case b.WaitsFor != "":
		return b.Status + ", and waits for " + b.WaitsFor
	}
	return b.Status
}

// copyProgress words how far a copy has come.
func copyProgress(p *api.BackupProgress) string {
	text := fmt.Sprintf("%s of %s", cmp.Or(formatSize(p.Bytes), "0 B"), cmp.Or(formatSize(p.Total), "0 B"))
	if p.Left > 0 {
		text += ", " + formatSpan(max(p.Left, time.Second)) + " left"
	}
	return text
}

func backupWarnings(b *api.Backup) (warnings []string) {
	if b.Warning != "" {
		warnings = append(warnings, fmt.Sprintf("backup %s: %s", shortID(b.ID), b.Warning))
	}
	if b.Unfinished {
		warnings = append(warnings, fmt.Sprintf("backup %s is still being cleaned up after, and waits for %s", shortID(b.ID), cmp.Or(b.WaitsFor, "its next step")))
	}
	return warnings
}
