// Package backups takes backups of volumes: it serves the requests for them and, while the server leads, runs their schedules and steps.
//
// What a backup does next is state.NextBackupStep, and what a schedule does is Due. Both are pure, so a new leader needs only the state.
package backups

import (
	"cmp"
	"context"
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
