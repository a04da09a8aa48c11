package eventapi

import (
	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// backupEvents tell of a backup's start and end, and of a schedule's bad news. The steps in between make none.
func backupEvents(c *rest.Call, changes *state.Changes, snap *state.Snapshot) (events []lazyEvent) {
	for _, change := range changes.Backups {
		if b, kind := change.Row(), backupEventType(change); kind != "" {
			events = append(events, lazyEvent{
				Event:   api.Event{Topic: api.TopicBackup, Type: kind, Key: b.Key.ID, Namespace: b.Key.Namespace, FilterKeys: []string{b.Manifest.JobID}},
				allowed: c.Rights.Allows(b.Key.Namespace, rest.ReadBackup...),
				payload: func() api.EventPayload { return api.EventPayload{Backup: present.Backup(c, snap, b)} },
			})
		}
	}
	for _, change := range kept(changes.BackupSchedules) {
		if s := change.After; s.Missed != "" && s.Missed != present.ValueOf(change.Before).Missed {
			events = append(events, lazyEvent{
				Event:   api.Event{Topic: api.TopicBackup, Type: "BackupMissed", Key: s.Slot.Job, Namespace: s.Slot.Namespace},
				allowed: c.Rights.Allows(s.Slot.Namespace, rest.ReadBackup...) || c.ReadsJobs(s.Slot.Namespace),
				payload: func() api.EventPayload { return api.EventPayload{BackupSchedule: present.BackupSchedule(s)} },
			})
		}
	}
	return events
}

func backupEventType(change state.Change[structs.Backup]) string {
	switch before, b := change.Before, change.Row(); {
	case change.After == nil && b.Phase != structs.BackupFailed:
		return "BackupDeleted"
	case before == nil && !b.Ended():
		return "BackupStarted"
	case before == nil:
	case !before.Ended() && b.Phase == structs.BackupGood:
		return "BackupCompleted"
	case !before.Ended() && b.Phase == structs.BackupFailed:
		return "BackupFailed"
	case !before.VerifiedAt.Equal(b.VerifiedAt) && b.VerifyError != "":
		return "BackupVerificationFailed"
	case !before.VerifiedAt.Equal(b.VerifiedAt):
		return "BackupVerified"
	}
	return ""
}
