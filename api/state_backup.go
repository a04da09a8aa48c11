package api

import (
	"context"
	"io"
	"net/http"
	"time"
)

// StateBackupSpec says where and when the cluster's own state is backed up.
type StateBackupSpec struct {
	// Repository has no Namespace and no Node.
	Repository RepositorySpec
	// Schedule is a cron expression in TimeZone. The defaults are @hourly and UTC.
	Schedule, TimeZone string
	// Keep is nil for what a job's backup block keeps by default.
	Keep *BackupKeep
}

// StateBackups says how the backups of the cluster's own state are going. It holds no secret.
type StateBackups struct {
	// The rest is empty unless Enabled is true.
	Enabled                   bool
	Repository, URL, ResticID string
	Schedule, TimeZone        string
	Keep                      BackupKeep
	// Next is when one is due, or a failed one is tried again.
	Next       time.Time
	LastGood   string
	LastGoodAt time.Time
	// Missed is why a backup that was due is not there, and RetentionError why old ones could not be removed.
	Missed, RetentionError string
	// Recent are the last ten, the newest first.
	Recent   []StateBackup
	Warnings string
}

// StateBackup is one run. Its Status is waiting, running, good or failed.
type StateBackup struct {
	ID, Status         string
	Scheduled          bool
	StartedAt, EndedAt time.Time
	Bytes              int64
	Error              string
}

// StateBackups says how the backups of the cluster's state are going.
func (c *Client) StateBackups(ctx context.Context, q Query) (*StateBackups, Meta, error) {
	return read[*StateBackups](ctx, c, path("operator", "backup"), q)
}

// EnableStateBackups turns them on, or replaces their settings.
func (c *Client) EnableStateBackups(ctx context.Context, spec *StateBackupSpec) (*StateBackups, error) {
	return send[*StateBackups](ctx, c, http.MethodPut, path("operator", "backup"), spec)
}

// DisableStateBackups turns them off, and leaves those that there are.
func (c *Client) DisableStateBackups(ctx context.Context) (*StateBackups, error) {
	return send[*StateBackups](ctx, c, http.MethodDelete, path("operator", "backup"), nil)
}

// CreateStateBackup has one taken now. StateBackups gives its outcome.
func (c *Client) CreateStateBackup(ctx context.Context) (*StateBackup, error) {
	return send[*StateBackup](ctx, c, http.MethodPut, path("operator", "backup", "create"), nil)
}

// RestoreBackupKeepingToken is RestoreBackup, but the client's own token outlasts it.
func (c *Client) RestoreBackupKeepingToken(ctx context.Context, backup io.Reader) (*KeysReply, error) {
	return send[*KeysReply](ctx, c, http.MethodPut, path("operator", "snapshot"), io.NopCloser(backup), "keep_token", "true")
}
