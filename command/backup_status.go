package command

import (
	"cmp"
	"fmt"
	"time"

	"github.com/pannier-io/pannier/api"
)

var backupStatus = &spec{
	name:    "backup status",
	args:    "BACKUP",
	summary: "Show a backup, and the job as it was",
	about: `BACKUP is an ID or the start of one. One that the cluster has no record of is looked for in the repositories.
		The job has "[REDACTED]" in place of its secrets. Once they are filled in, "job run" takes what -job prints.`,
	examples: []string{"backup status 4f1c9a02", "backup status -job 4f1c9a02"},
	setup: func(f *flags) action {
		out, repository := f.output(), f.backupRepository()
		onlyJob := f.Bool("job", false, "Print only the job.")
		return func(c *call, args []string) error {
			p := c.startProgress("Looking for the backup")
			b, _, err := c.api.Backup(c.ctx, args[0], *repository, api.Query{})
			switch p.stop(); {
			case err != nil:
				return err
			case *onlyJob && b.Job == nil:
				return fmt.Errorf("backup %s has no job that this token may read", shortID(b.ID))
			case *onlyJob:
				return out.data(c, struct{ Job *api.Job }{b.Job})
			case out.forPrograms():
				return out.data(c, b)
			}
			c.fields(backupFields(b))
			volumes := newTable("ID", "Plugin ID", "Class", "Capacity", "Attachment Mode", "Snapshot")
			for _, v := range b.Volumes {
				volumes.add(v.ID, v.PluginID, v.Class, formatSize(v.Capacity), v.AttachmentMode, v.Snapshot)
			}
			if c.section("Volumes", volumes); b.Job == nil {
				return nil
			}
			c.heading("The job as it was")
			return out.data(c, struct{ Job *api.Job }{b.Job})
		}
	},
}

func (f *flags) backupRepository() *string {
	return f.String("repository", "", "Look for the backup only in `REPOSITORY`.")
}

func backupFields(b *api.Backup) *table {
	var t table
	t.add("ID", b.ID)
	t.add("Namespace", b.Namespace)
	t.add("Status", backupState(b))
	t.addIf("Error", b.Error)
	t.addIf("Warning", b.Warning)
	t.addIf("Waits For", b.WaitsFor)
	t.addIf("Clean-up Error", b.CleanupError)
	if b.Progress != nil {
		t.add("Progress", copyProgress(b.Progress))
	}
	t.add("Time", formatTime(b.At))
	t.add("Of", backupSubject(b))
	t.add("Repository", backupRepository(b.Repository))
	t.addIf("Method", b.Method)
	if b.Recorded {
		t.add("Scheduled", str(b.Scheduled))
	}
	if b.Paused > 0 {
		t.add("Paused For", b.Paused.Round(time.Millisecond).String())
	}
	t.addIf("Size", formatSize(b.Bytes))
	t.addIf("Added", formatSize(b.AddedBytes))
	if !b.EndedAt.IsZero() {
		t.add("Took", formatSpan(b.EndedAt.Sub(b.StartedAt)))
	}
	t.addIf("Verified", formatTime(b.VerifiedAt))
	t.addIf("Verification Error", b.VerifyError)
	return &t
}

// printBackupSchedules shows a job's or a volume's, and in red those that need attention.
func (c *call) printBackupSchedules(schedules []*api.BackupSchedule) {
	t := newTable("Allocation", "Schedule", "Repository", "Last Good", "Next")
	var alarms []string
	for _, s := range schedules {
		name, next := fmt.Sprintf("%s.%s[%d]", s.JobID, s.Group, s.Index), formatTime(s.Next)
		if s.Running != "" {
			next = shortID(s.Running) + " is under way"
		}
		t.add(name, s.Schedule+" ("+s.TimeZone+")", backupRepository(s.Repository), cmp.Or(lastGood(s.LastGood, s.LastGoodAt), "never"), next)
		if s.Missed != "" {
			alarms = append(alarms, fmt.Sprintf("%s has missed a backup: %s", name, s.Missed))
		}
		if s.VerifyError != "" {
			alarms = append(alarms, name+": "+s.VerifyError)
		}
	}
	c.section("Backups", t)
	for _, alarm := range alarms {
		c.out.line(red, alarm)
	}
}

func lastGood(id string, at time.Time) string {
	if id == "" {
		return ""
	}
	return fmt.Sprintf("%s (%s)", ago(at), shortID(id))
}
