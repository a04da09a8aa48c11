package api

import (
	"context"
	"net/http"
	"time"
)

// The statuses of a backup that is not under way. One that is has the name of its step.
const (
	BackupGood     = "good"
	BackupFailed   = "failed"
	BackupDeleting = "deleting"
	// BackupMissing counts as good, but its repository lacks it. Only the list of one repository can tell.
	BackupMissing = "missing"
)

// Backup is some volumes at one instant.
type Backup struct {
	ID, Namespace string
	// Repository is empty if the backup keeps its snapshots.
	Repository string
	// JobID is empty if no job was using the volumes, and Group if they were named one by one.
	JobID, Group string
	Index        int
	Volumes      []BackupVolume
	// At is the instant, once that has been taken.
	At     time.Time
	Status string
	// Method is group-snapshot, snapshots, two-passes or one-pass.
	Method    string `json:",omitempty"`
	Scheduled bool
	// Recorded is false if only the repository knows of it. Held is true if it is recorded in a state that was restored.
	Recorded, Held bool
	// Error is why it failed. Warning is what went wrong without harm to it.
	Error, Warning string `json:",omitempty"`

	// Unfinished is true while it is under way, or has snapshots or helper volumes to remove. WaitsFor says what holds that up.
	Unfinished bool
	WaitsFor   string          `json:",omitempty"`
	Progress   *BackupProgress `json:",omitempty"`
	// CleanupError is the last failure to delete something of it. That is tried again.
	CleanupError string `json:",omitempty"`

	// Paused is how long its tasks stood still.
	Paused time.Duration
	// AddedBytes were new to the repository.
	Bytes, AddedBytes, Files int64
	VerifiedAt               time.Time `json:",omitzero"`
	VerifyError              string    `json:",omitempty"`
	StartedAt, EndedAt       time.Time `json:",omitzero"`
	// Job is the job as it was, without its secrets. Lists leave it out.
	Job *Job `json:",omitempty"`
	Indexes
}

// BackupVolume is a volume as a backup has it.
type BackupVolume struct {
	ID                              string
	PluginID, Class, AttachmentMode string `json:",omitempty"`
	Capacity                        int64  `json:",omitempty"`
	// Snapshot names the snapshot that has its data, if the backup keeps those.
	Snapshot string `json:",omitempty"`
}

// BackupProgress is how far a copy has come. Left is zero if it is not known.
type BackupProgress struct {
	Bytes, Total int64
	Left         time.Duration
}

// BackupSchedule is how the scheduled backups of one allocation's volumes are doing.
type BackupSchedule struct {
	JobID, Group                   string
	Index                          int
	Schedule, TimeZone, Repository string
	// Next is when the next backup is due, or a failed one is tried again. Running is the ID of one under way.
	Next    time.Time `json:",omitzero"`
	Running string    `json:",omitempty"`
	// LastGood is the ID of the newest good backup.
	LastGood   string    `json:",omitempty"`
	LastGoodAt time.Time `json:",omitzero"`
	// Missed says why a backup that was due is not there, and VerifyError why the last verification failed.
	Missed, VerifyError string `json:",omitempty"`
}

// VolumeBackups is what protects a volume.
type VolumeBackups struct {
	// LastGood is the ID of the newest good backup that has it.
	LastGood   string    `json:",omitempty"`
	LastGoodAt time.Time `json:",omitzero"`
	Schedules  []*BackupSchedule
}

// BackupRequest asks for one backup of Volumes, or for one of each of a job's allocations that has lasting volumes of its own.
type BackupRequest struct {
	JobID string `json:",omitempty"`
	// Group, if set, leaves out the job's other groups.
	Group   string   `json:",omitempty"`
	Volumes []string `json:",omitempty"`
	// Repository and MaxPause, if set, go over those of the group's backup block.
	Repository string        `json:",omitempty"`
	MaxPause   time.Duration `json:",omitempty"`
}

// CreateBackups starts backups, and does not wait for them.
func (c *Client) CreateBackups(ctx context.Context, r BackupRequest) ([]*Backup, error) {
	return send[[]*Backup](ctx, c, http.MethodPut, path("backups"), r)
}

// Backups lists, by ID, the backups that the cluster has on record. Given a repository, it lists what that holds too.
func (c *Client) Backups(ctx context.Context, repository string, q Query) ([]*Backup, Meta, error) {
	return read[[]*Backup](ctx, c, path("backups"), q, "repository", repository)
}

// Backup reads a backup by its ID or the start of that. One that is not on record is looked for in the repository, or with "" in all.
func (c *Client) Backup(ctx context.Context, id, repository string, q Query) (*Backup, Meta, error) {
	return read[*Backup](ctx, c, path("backup", id), q, "repository", repository)
}

// DeleteBackup asks for a backup to be deleted, or given up if it is under way. It returns it as it was, and does not wait.
func (c *Client) DeleteBackup(ctx context.Context, id, repository string) (*Backup, error) {
	return send[*Backup](ctx, c, http.MethodDelete, path("backup", id), nil, "repository", repository)
}
