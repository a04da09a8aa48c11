package api

import (
	"context"
	"net/http"
	"time"
)

// RestoreRequest says how a backup is restored or verified. The zero value restores it in place.
type RestoreRequest struct {
	// Repository is where to look for a backup that the cluster has no record of.
	Repository string `json:",omitempty"`
	// Prefix makes new volumes, each named by it and the volume's name in the backup.
	Prefix string `json:",omitempty"`
	// Class, PluginID and NodeID say where the new disks are made.
	Class, PluginID, NodeID string `json:",omitempty"`
	// Secrets go over those that the new disks get from their volumes or their class.
	Secrets map[string]string `json:",omitempty"`
	// DryRun only says what would be done.
	DryRun bool `json:",omitempty"`
	// Replaces, if it is not nil, lists the only volumes that may lose their disks.
	Replaces []string
}

// Restore is a restore or a verification of a backup.
type Restore struct {
	ID, Namespace string
	// Kind is restore or verification.
	Kind string
	// Repository is empty if the disks are made from kept snapshots.
	BackupID, Repository string
	// Phase is creating, filling, stopping or swapping, and then done, failed or cancelled.
	Phase string
	Ended bool
	// WaitsFor completes the sentence "It waits for …".
	WaitsFor string `json:",omitempty"`
	Error    string `json:",omitempty"`
	// Progress is nil unless the disks are being filled.
	Progress *BackupProgress `json:",omitempty"`
	Volumes  []*RestoredVolume
	// Keep is how long the old disks are kept. Zero is until someone deletes them.
	Keep time.Duration
	// Since is when it entered its phase.
	CreatedAt, Since time.Time
	Indexes
}

// RestoredVolume is one volume of a Restore or a Move.
type RestoredVolume struct {
	// Source is its name in the backup. VolumeID gets the data, and is empty in a verification.
	Source, VolumeID string
	// Replaces is true if that has a disk to lose. OldVolumeID is what the disk has become.
	Replaces    bool
	OldVolumeID string `json:",omitempty"`
	// NewVolumeID is the new disk's volume, for as long as that exists. The next four describe it.
	NewVolumeID     string            `json:",omitempty"`
	PluginID, Class string            `json:",omitempty"`
	Parameters      map[string]string `json:",omitempty"`
	CapacityBytes   int64             `json:",omitempty"`
	// Jobs are those that use the volume, in a dry run.
	Jobs []string `json:",omitempty"`
}

// StartRestore begins the restore of a backup. It does not wait for it.
func (c *Client) StartRestore(ctx context.Context, id string, request RestoreRequest) (*Restore, error) {
	return send[*Restore](ctx, c, http.MethodPut, path("backup", id, "restore"), request)
}

// VerifyBackup starts a restore to volumes that are compared with the backup, and then deleted.
func (c *Client) VerifyBackup(ctx context.Context, id string, request RestoreRequest) (*Restore, error) {
	return send[*Restore](ctx, c, http.MethodPut, path("backup", id, "verify"), request)
}

// Restores lists the restores and verifications that are under way, and the last that ended.
func (c *Client) Restores(ctx context.Context, q Query) ([]*Restore, Meta, error) {
	return read[[]*Restore](ctx, c, path("restores"), q)
}

// Restore reads one restore or verification.
func (c *Client) Restore(ctx context.Context, id string, q Query) (*Restore, Meta, error) {
	return read[*Restore](ctx, c, path("restore", id), q)
}

// CancelRestore gives up on a restore or a verification that has not swapped its disks in.
func (c *Client) CancelRestore(ctx context.Context, id string) (*Restore, error) {
	return send[*Restore](ctx, c, http.MethodDelete, path("restore", id), nil)
}
