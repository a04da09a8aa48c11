package present

import (
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

// StateBackups takes nil for backups that are off.
func StateBackups(row *structs.StateBackups) *api.StateBackups {
	if row == nil {
		return &api.StateBackups{Recent: []api.StateBackup{}}
	}
	s := row.Schedule
	shown := &api.StateBackups{
		Enabled: true, Repository: row.Repository.Name, URL: row.Repository.URL, ResticID: row.Repository.ID,
		Schedule: s.Cron, TimeZone: s.Zone().String(), Keep: api.BackupKeep(row.Keep), Next: s.Next,
		LastGood: s.LastGood, LastGoodAt: s.LastGoodAt, Missed: s.Missed, RetentionError: row.RetentionError, Recent: Each(row.Recent, stateBackup),
	}
	if !s.RetryAt.IsZero() && (s.Next.IsZero() || s.RetryAt.Before(s.Next)) {
		shown.Next = s.RetryAt
	}
	if row.Asked != "" {
		shown.Recent = slices.Insert(shown.Recent, 0, AskedStateBackup(row.Asked))
	}
	return shown
}

// AskedStateBackup is one that has yet to start.
func AskedStateBackup(id string) api.StateBackup { return api.StateBackup{ID: id, Status: "waiting"} }

func stateBackup(b structs.StateBackup) api.StateBackup {
	status := structs.BackupGood
	switch {
	case b.EndedAt.IsZero():
		status = "running"
	case b.Error != "":
		status = structs.BackupFailed
	}
	return api.StateBackup{ID: b.ID, Status: string(status), Scheduled: b.Scheduled, StartedAt: b.StartedAt, EndedAt: b.EndedAt, Bytes: b.Bytes, Error: b.Error}
}
