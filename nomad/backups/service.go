// Package backups takes backups of volumes: it serves the requests for them and, while the server leads, runs their schedules and steps.
//
// What a backup does next is state.NextBackupStep, and what a schedule does is Due. Both are pure, so a new leader needs only the state.
package backups

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// maxAtOnce bounds the backups that one request starts.
const maxAtOnce = 100

// Repositories reads what a repository holds.
type Repositories interface {
	Backups(context.Context, structs.RepositoryKey) ([]*structs.Manifest, error)
	Manifest(ctx context.Context, repository structs.RepositoryKey, idOrPrefix string) (*structs.Manifest, error)
}

// Service serves the requests about backups.
type Service struct {
	cluster      leader.Cluster
	nodes        Nodes
	repositories Repositories
	logger       hclog.Logger
}

// New returns the service of one server.
func New(cluster leader.Cluster, nodes Nodes, repositories Repositories, logger hclog.Logger, registerer prometheus.Registerer) *Service {
	registerer.MustRegister(metrics{cluster})
	return &Service{cluster, nodes, repositories, logger}
}

// Request asks for backups: one for each of a job's allocations that has lasting volumes of its own, or one of Volumes.
type Request struct {
	Namespace, Job string
	// Group, if set, leaves out the job's other groups.
	Group   string
	Volumes []string
	// Repository and MaxPause, if set, go over the backup block's.
	Repository string
	MaxPause   time.Duration
}

// Create starts the backups, and does not wait for them.
func (s *Service) Create(ctx context.Context, r Request) (started []*structs.Backup, err error) {
	orders, err := Orders(s.cluster.Snapshot(), r, uuid.NewString)
	if err != nil {
		return nil, err
	}
	changes, err := s.cluster.Commit(ctx, &state.StartBackups{Orders: orders})
	if err != nil {
		return nil, err
	}
	for _, change := range changes.Backups {
		started = append(started, change.After)
	}
	return started, nil
}

// Orders works out the backups that a request asks for.
func Orders(snap *state.Snapshot, r Request, newID func() string) (orders []state.BackupOrder, err error) {
	if (r.Job == "") == (len(r.Volumes) == 0) || r.Job == "" && r.Group != "" {
		return nil, errs.Errorf(errs.Invalid, "give either a job, and perhaps one of its groups, or volumes")
	}
	if err := structs.ValidateMaxPause(cmp.Or(r.MaxPause, structs.DefaultMaxPause)); err != nil {
		return nil, err
	}
	if r.Job == "" {
		order := state.BackupOrder{Key: structs.BackupKey{Namespace: r.Namespace, ID: newID()}, Repository: r.Repository, Volumes: r.Volumes, MaxPause: r.MaxPause}
		if job := jobUsing(snap, structs.VolumeKey{Namespace: r.Namespace, ID: r.Volumes[0]}, ""); job != nil {
			order.Job, order.Spec = job.ID, job.ForManifest()
		}
		return []state.BackupOrder{order}, nil
	}
	job := snap.Job(structs.JobKey{Namespace: r.Namespace, ID: r.Job})
	switch {
	case job == nil || job.IsCopier():
		return nil, errs.Errorf(errs.NotFound, "job not found: %.140q", r.Job)
	case r.Group != "" && job.Group(r.Group) == nil:
		return nil, errs.Errorf(errs.NotFound, "job %q has no group %.140q", job.ID, r.Group)
	}
	for _, group := range job.Groups {
		for i := 0; i < group.BackupCount() && cmp.Or(r.Group, group.Name) == group.Name; i++ {
			if len(orders) == maxAtOnce {
				return nil, errs.Errorf(errs.Invalid, "job %q would take more than %d backups: name a group or volumes, or give it a schedule", job.ID, maxAtOnce)
			}
			order := slotOrder(snap, job, group, i, newID())
			order.Repository, order.MaxPause = cmp.Or(r.Repository, order.Repository), r.MaxPause
			orders = append(orders, *order)
		}
	}
	if len(orders) == 0 {
		return nil, errs.Errorf(errs.Invalid, "job %q has nothing to back up: that takes a CSI volume that is not ephemeral", job.ID)
	}
	return orders, nil
}

// slotOrder records the version of the job that has the volumes, which may not be the latest.
func slotOrder(snap *state.Snapshot, job *workload.Job, group *workload.Group, index int, id string) *state.BackupOrder {
	running := jobUsing(snap, structs.VolumeKey{Namespace: job.Namespace, ID: group.BackupSources(index)[0]}, job.ID)
	return &state.BackupOrder{
		Key: structs.BackupKey{Namespace: job.Namespace, ID: id}, Repository: group.BackupPolicy().Repository,
		Job: job.ID, Group: group.Name, Index: index, Spec: cmp.Or(running, job).ForManifest(),
	}
}

// jobUsing returns the job of an allocation that holds the volume, a writer's if possible, or nil. id, if set, is the only job that will do.
func jobUsing(snap *state.Snapshot, source structs.VolumeKey, id string) *workload.Job {
	v := snap.Source(source)
	if v == nil {
		return nil
	}
	for _, claim := range snap.Holders(v.Key()) {
		if alloc := snap.Alloc(claim.Alloc); alloc != nil && !alloc.Job.IsCopier() && cmp.Or(id, alloc.JobID) == alloc.JobID {
			return alloc.Job
		}
	}
	return nil
}

// Recorded returns the one backup in the state whose ID is, or starts with, the text, or nil.
func Recorded(snap *state.Snapshot, namespace, repository, idOrPrefix string) (found *structs.Backup, err error) {
	if err := structs.ValidateID("the backup's ID", idOrPrefix); err != nil {
		return nil, err
	}
	for b := range snap.Backups(state.Page{Namespace: namespace, Prefix: idOrPrefix}) {
		switch {
		case cmp.Or(repository, b.Repository) != b.Repository:
		case found != nil:
			return nil, errAmbiguous(idOrPrefix, found, b)
		default:
			found = b
		}
	}
	return found, nil
}

func errAmbiguous(prefix string, a, b *structs.Backup) error {
	return errs.Errorf(errs.Invalid, "%q matches more than one backup, such as %s and %s", prefix, a.Key.ID, b.Key.ID)
}

// Find returns a backup by its ID or the start of that: from the state, or else from the repository, which is "" for any
// of the namespace's. One that only a repository has comes as a row that is not stored.
func (s *Service) Find(ctx context.Context, namespace, repository, idOrPrefix string) (*structs.Backup, error) {
	snap := s.cluster.Snapshot()
	found, err := Recorded(snap, namespace, repository, idOrPrefix)
	if found != nil || err != nil {
		return found, err
	}
	if repository != "" {
		if _, err := snap.NeedRepository(structs.RepositoryKey{Namespace: namespace, Name: repository}); err != nil {
			return nil, err
		}
	}
	var unread error
	for r := range snap.Repositories(state.Page{Namespace: namespace}) {
		if cmp.Or(repository, r.Name) != r.Name {
			continue
		}
		switch m, err := s.repositories.Manifest(ctx, r.Key(), idOrPrefix); {
		case errs.ClassOf(err) == errs.NotFound:
		case err != nil:
			unread = cmp.Or(unread, err)
		case m.ID == idOrPrefix:
			return structs.FoundBackup(r.Key(), m), nil
		case found != nil && found.Key.ID != m.ID:
			return nil, errAmbiguous(idOrPrefix, found, structs.FoundBackup(r.Key(), m))
		default:
			found = structs.FoundBackup(r.Key(), m)
		}
	}
	if found == nil {
		return nil, cmp.Or(unread, errs.Errorf(errs.NotFound, "backup not found: %q in namespace %.140q", idOrPrefix, namespace))
	}
	return found, nil
}

// InRepository lists, by ID, the backups that the state has in a repository and those that only the repository has.
// missing holds the IDs of those that count as good, and that it lacks.
func (s *Service) InRepository(ctx context.Context, k structs.RepositoryKey) (all []*structs.Backup, missing map[string]bool, err error) {
	before := s.cluster.Snapshot()
	if _, err := before.NeedRepository(k); err != nil {
		return nil, nil, err
	}
	manifests, err := s.repositories.Backups(ctx, k)
	if err != nil {
		return nil, nil, err
	}
	missing, recorded := map[string]bool{}, map[string]bool{}
	for b := range s.cluster.Snapshot().RepositoryBackups(k) {
		all, recorded[b.Key.ID] = append(all, b), true
		was := before.Backup(b.Key)
		missing[b.Key.ID] = b.Phase == structs.BackupGood && was != nil && was.Phase == structs.BackupGood
	}
	for _, m := range manifests {
		if delete(missing, m.ID); !recorded[m.ID] {
			all, recorded[m.ID] = append(all, structs.FoundBackup(k, m)), true
		}
	}
	slices.SortFunc(all, func(a, b *structs.Backup) int { return strings.Compare(a.Key.ID, b.Key.ID) })
	return all, missing, nil
}

// Delete asks for a backup to be deleted, and does not wait for that. It returns the backup as it was found.
func (s *Service) Delete(ctx context.Context, namespace, repository, idOrPrefix string) (*structs.Backup, uint64, error) {
	b, err := s.Find(ctx, namespace, repository, idOrPrefix)
	if err != nil {
		return nil, 0, err
	}
	if shortest := len(b.Key.Short()); len(idOrPrefix) < shortest {
		return nil, 0, errs.Errorf(errs.Invalid, "%q is too short to delete a backup by: give at least %d characters of its ID", idOrPrefix, shortest)
	}
	index, err := leader.Index(s.cluster.Commit(ctx, &state.DeleteBackup{Backup: b.Key, Repository: b.Repository}))
	return b, index, err
}
