package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/api"
)

var backupList = &spec{
	name:    "backup list",
	summary: "List backups, the newest last",
	about: `It lists those that the cluster has on record. With -repository it reads the repository too, which finds the backups
		of another cluster and shows any that have gone missing. A cluster that has none on record, or has some from a restored state, reads all of the namespace's repositories.`,
	examples: []string{"backup list", "backup list -repository offsite -job db"},
	setup: func(f *flags) action {
		out, query, verbose := f.output(), f.filter(), f.verbose()
		repository := f.String("repository", "", "List what `REPOSITORY` holds.")
		job := f.String("job", "", "List only the backups of the job with the whole ID `JOB`.")
		return func(c *call, _ []string) error {
			found, err := c.listBackups(*repository, *query)
			if err != nil {
				return err
			}
			found = slices.DeleteFunc(found, func(b *api.Backup) bool { return cmp.Or(*job, b.JobID) != b.JobID })
			slices.SortStableFunc(found, func(a, b *api.Backup) int { return a.At.Compare(b.At) })
			t := newTable("ID", "Namespace", "Time", "Job", "Volumes", "Repository", "Size", "Status", "Verified")
			for _, b := range found {
				t.add(idFormat(*verbose)(b.ID), b.Namespace, formatTime(b.At), b.JobID, backupVolumes(b), backupRepository(b.Repository), formatSize(b.Bytes), backupState(b), ago(b.VerifiedAt))
			}
			return out.print(c, found, func() { c.table(c.withNamespaces(t), "No backups"+c.where()) })
		}
	},
}

func (c *call) listBackups(repository string, q api.Query) ([]*api.Backup, error) {
	in := func(repository string) ([]*api.Backup, error) {
		if repository != "" {
			defer c.startProgress(fmt.Sprintf("Reading repository %q", repository)).stop()
			q.PerPage = 1 << 30 // each page would read it anew
		}
		return all(c, func(ctx context.Context, q api.Query) ([]*api.Backup, api.Meta, error) {
			return c.api.Backups(ctx, repository, q)
		}, q)
	}
	found, err := in(repository)
	// A restored state knows nothing of those that were taken after it was saved.
	complete := len(found) > 0 && !slices.ContainsFunc(found, func(b *api.Backup) bool { return b.Held })
	if err != nil || complete || repository != "" || q.Filter != "" || c.allNamespaces() {
		return found, err
	}
	repositories, err := all(c, c.api.Repositories, api.Query{})
	for _, r := range repositories {
		held, err := in(r.Name)
		if err != nil {
			c.warn(fmt.Sprintf("repository %q cannot be read: %v", r.Name, err))
			continue
		}
		found = append(slices.DeleteFunc(found, func(b *api.Backup) bool { return b.Repository == r.Name }), held...)
	}
	return found, err
}

func backupRepository(name string) string { return cmp.Or(name, "(snapshots)") }

func backupState(b *api.Backup) string {
	state := b.Status
	if b.VerifyError != "" && state == api.BackupGood {
		state = "failed verification"
	}
	if b.Held {
		state += ", held"
	}
	return state
}
