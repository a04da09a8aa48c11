// Package statebackup keeps backups of the cluster's own state in a restic repository. The leader writes them, and the CLI reads them with no cluster.
package statebackup

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pannier-io/pannier/internal/restic"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// lockWait is short: what fails is tried again, and the next backup waits meanwhile.
const lockWait = 5 * time.Second

// Backup describes one in a repository.
type Backup struct {
	ID string
	At time.Time
	// Cluster and Epoch say whose it is. Each restore gives a cluster a new epoch.
	Cluster string
	Epoch   uint64 `json:",string"`
	// Server names the leader that took it.
	Server    string
	Scheduled bool
	Bytes     int64
}

// Repository is ready for one operation at a time.
type Repository struct {
	// ID is restic's.
	ID     string
	name   string
	restic *restic.Repository
}

// Open reaches a repository whose secrets are in the clear. One that has an ID must be that one. Any other is initialised if mayCreate is set.
func Open(ctx context.Context, config *structs.Repository, mayCreate bool) (*Repository, error) {
	r, err := restic.New(config, restic.Options{OfState: true, LockWait: lockWait})
	if err != nil {
		return nil, err
	}
	var id string
	if folder := config.Folder(); folder != "" {
		err = restic.PrepareFolder(folder, mayCreate && config.ID == "")
	}
	if err == nil {
		id, err = r.Open(ctx, mayCreate)
	}
	if err == nil {
		return &Repository{ID: id, name: config.Name, restic: r}, nil
	}
	if reason := errs.ReasonOf(err); config.ID != "" && (reason == errs.ReasonRepositoryMissing || reason == errs.ReasonOtherRepository) {
		err = errs.Failed(reason, "repository %q is gone from %s: is it mounted? To use what is there now, run `pannier operator backup disable`, and enable it again", config.Name, config.URL)
	}
	return nil, cmp.Or(err, r.Close())
}

// Close removes the temporary files.
func (r *Repository) Close() error { return r.restic.Close() }

// HoldsVolumes reports whether a namespace has kept backups in it, and so has had its password.
func (r *Repository) HoldsVolumes(ctx context.Context) (bool, error) {
	return r.restic.HoldsVolumes(ctx)
}

// Write saves a backup.
func (r *Repository) Write(ctx context.Context, b Backup, contents *Contents) error {
	packed, err := contents.pack(b.At)
	if err != nil {
		return err
	}
	labels := map[string]string{
		"cluster": b.Cluster, "epoch": strconv.FormatUint(b.Epoch, 10), "server": b.Server, "scheduled": strconv.FormatBool(b.Scheduled),
	}
	_, err = r.restic.BackUpStream(ctx, &structs.Manifest{ID: b.ID, At: b.At, File: archiveName, Labels: labels}, bytes.NewReader(packed))
	return err
}

// Read returns what a backup holds, and its size, once that has passed its checksum.
func (r *Repository) Read(ctx context.Context, id string) (*Contents, int64, error) {
	var packed bytes.Buffer
	if err := r.restic.ReadStream(ctx, id, &packed); err != nil {
		return nil, 0, err
	}
	size := int64(packed.Len())
	contents, err := unpack(&packed)
	if err != nil {
		return nil, 0, errs.Failed(errs.ReasonDamaged, "backup %s cannot be read: %v", id, err)
	}
	return contents, size, nil
}

// List returns the whole backups, oldest first.
func (r *Repository) List(ctx context.Context) ([]Backup, error) {
	manifests, err := r.restic.Backups(ctx)
	all := []Backup{}
	for _, m := range manifests {
		epoch, bad := strconv.ParseUint(m.Labels["epoch"], 10, 64)
		all = append(all, Backup{
			ID: m.ID, At: m.At, Bytes: m.Bytes, Cluster: m.Labels["cluster"], Epoch: epoch, Server: m.Labels["server"],
			Scheduled: bad == nil && m.Labels["scheduled"] == "true",
		})
	}
	return all, err
}

// Find returns the backup whose ID starts so. With no prefix it is the newest, unless the repository has those of several clusters.
func (r *Repository) Find(ctx context.Context, prefix string) (Backup, error) {
	all, err := r.List(ctx)
	if err != nil {
		return Backup{}, err
	}
	all = slices.DeleteFunc(all, func(b Backup) bool { return !strings.HasPrefix(b.ID, prefix) })
	switch {
	case len(all) == 0 && prefix == "":
		return Backup{}, errs.Errorf(errs.NotFound, "repository %q holds no backup of a cluster's state", r.name)
	case len(all) == 0:
		return Backup{}, errs.Errorf(errs.NotFound, "backup not found: %.140q in repository %q", prefix, r.name)
	case len(all) > 1 && prefix != "":
		return Backup{}, errs.Errorf(errs.Invalid, "%d backups in repository %q have an ID that starts with %.140q", len(all), r.name, prefix)
	case slices.ContainsFunc(all, func(b Backup) bool { return b.Cluster != all[0].Cluster }):
		return Backup{}, errs.Errorf(errs.Invalid, "repository %q holds the backups of several clusters: name one of those that `pannier operator backup list` shows", r.name)
	}
	return all[len(all)-1], nil
}

// Forget removes the backups, whole or not, and frees their room.
func (r *Repository) Forget(ctx context.Context, ids []string) error {
	return r.restic.Forget(ctx, ids)
}
