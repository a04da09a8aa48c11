package present

import (
	"cmp"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// Backup leaves out the job.
func Backup(c *rest.Call, snap *state.Snapshot, b *structs.Backup) *api.Backup {
	m := &b.Manifest
	view := &api.Backup{
		ID: b.Key.ID, Namespace: b.Key.Namespace, Repository: b.Repository, JobID: m.JobID, Group: m.Group, Index: m.Index, At: m.At,
		Status: string(b.Phase), Method: string(b.Method), Scheduled: b.Scheduled, Recorded: b.CreateIndex != 0, Held: b.Held,
		Error: b.Error, Warning: b.Warning, Unfinished: b.Unfinished(), CleanupError: ValueOf(b.CleanupFailure()).Err.Message,
		Paused: b.Frozen, Bytes: b.Result.Bytes, AddedBytes: b.Result.Added, Files: b.Result.Files,
		VerifiedAt: b.VerifiedAt, VerifyError: b.VerifyError, StartedAt: b.CreatedAt, EndedAt: b.EndedAt,
		Volumes: []api.BackupVolume{}, Indexes: Indexes(b.CreateIndex, b.ModifyIndex),
	}
	for _, part := range b.Parts {
		was := ValueOf(m.Volume(part.Volume))
		volume := api.BackupVolume{
			ID: cmp.Or(part.Volume, part.Source), PluginID: string(part.Plugin), Class: was.Class, AttachmentMode: string(was.Attachment), Capacity: was.Capacity,
		}
		if b.KeepsSnapshots() {
			volume.Snapshot = part.Snapshot.Name
		}
		view.Volumes = append(view.Volumes, volume)
	}
	// An event may be about an earlier row, which the policy cannot judge by this state.
	if b.Unfinished() && snap.Backup(b.Key) == b {
		view.WaitsFor = snap.NextBackupStep(b, c.Server.Cluster().Now()).WaitsFor
	}
	if progress, ok := c.Server.Copiers.Progress(b.CopierKey()); ok && !b.Ended() {
		view.Progress = new(api.BackupProgress(progress))
	}
	return view
}

// BackupSchedule shows the time of a retry as the next, if that comes first.
func BackupSchedule(s *structs.BackupSchedule) *api.BackupSchedule {
	view := &api.BackupSchedule{
		JobID: s.Slot.Job, Group: s.Slot.Group, Index: s.Slot.Index, Schedule: s.Cron, TimeZone: cmp.Or(s.TimeZone, "UTC"), Repository: s.Repository,
		Next: s.Next, Running: s.Running, LastGood: s.LastGood, LastGoodAt: s.LastGoodAt, Missed: s.Missed, VerifyError: s.VerifyError,
	}
	if !s.RetryAt.IsZero() && s.RetryAt.Before(s.Next) {
		view.Next = s.RetryAt
	}
	return view
}

func volumeBackups(snap *state.Snapshot, v *structs.Volume) *api.VolumeBackups {
	view := &api.VolumeBackups{Schedules: Each(snap.VolumeBackupSchedules(v), BackupSchedule)}
	if b := snap.LastGoodBackup(v.Key()); b != nil {
		view.LastGood, view.LastGoodAt = b.Key.ID, b.Manifest.At
	} else if len(view.Schedules) == 0 {
		return nil
	}
	return view
}
