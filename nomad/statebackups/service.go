// Package statebackups saves the cluster's own state to a repository, on a schedule.
//
// A run is an intent and an outcome. A leader that finds only the intent looks for that backup in the repository, and writes it if it is not there.
package statebackups

import (
	"cmp"
	"context"

	"github.com/google/uuid"
	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/pannier-io/pannier/internal/statebackup"
	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// Config describes the server.
type Config struct {
	Name string
	// Servers returns the addresses of the cluster's servers.
	Servers func() []string
	// Collect returns what a backup holds, with every write that has been acknowledged in the term.
	Collect    func(context.Context, leader.Term) (*statebackup.Contents, error)
	Keys       *keyring.Service
	Logger     hclog.Logger
	Registerer prometheus.Registerer
}

// Service is one server's part.
type Service struct {
	cluster leader.Cluster
	config  Config
	// terms holds the latest term until Run takes it up.
	terms chan leader.Term
	// enabling keeps two callers from initialising one repository.
	enabling chan struct{}
}

// New returns a service that saves nothing until Run is called.
func New(cluster leader.Cluster, config Config) *Service {
	config.Registerer.MustRegister(metrics{cluster})
	return &Service{cluster: cluster, config: config, terms: make(chan leader.Term, 1), enabling: make(chan struct{}, 1)}
}

// Enable turns the backups on, or changes them. It first opens the repository, and initialises a new one.
func (s *Service) Enable(ctx context.Context, to structs.StateBackups) (index uint64, err error) {
	if err := cmp.Or(structs.ValidateStateRepository(to.Repository), workload.ValidateSchedule(to.Schedule.Cron, to.Schedule.TimeZone, to.Keep)); err != nil {
		return 0, err
	}
	select {
	case s.enabling <- struct{}{}:
		defer func() { <-s.enabling }()
	case <-ctx.Done():
		return 0, errs.Errorf(errs.Unavailable, "nothing was done: %v", context.Cause(ctx))
	}
	sealed, err := keyring.Seal(ctx, s.config.Keys, &to)
	if err != nil {
		return 0, err
	}
	snap := s.cluster.Snapshot()
	if err := cmp.Or(snap.NeedFormat(state.SealingFormat), s.CheckFolder(&to.Repository), snap.CheckStateRepository(sealed)); err != nil {
		return 0, err
	}
	if old := snap.StateBackups(); old != nil && old.Repository.URL == to.Repository.URL {
		to.Repository.ID = old.Repository.ID
	}
	if to.Repository.ID, err = identify(ctx, &to.Repository); err != nil {
		return 0, errs.Errorf(errs.Invalid, "server %s: %v", s.config.Name, err)
	}
	return leader.Index(s.cluster.Commit(ctx, &state.SetStateBackups{To: &to}))
}

func identify(ctx context.Context, config *structs.Repository) (id string, err error) {
	r, err := statebackup.Open(ctx, config, true)
	if err != nil {
		return "", err
	}
	defer r.Close()
	shared, err := r.HoldsVolumes(ctx)
	if shared {
		return "", errs.Errorf(errs.Conflict, "repository %q holds backups of volumes, and the cluster's state holds every team's secrets: "+
			"give it a url and a password of its own", config.Name)
	}
	return r.ID, err
}

// CheckFolder refuses a folder that the next leader may not have.
func (s *Service) CheckFolder(r *structs.Repository) error {
	if n := len(s.config.Servers()); n > 1 && r.OnOneNode() {
		return errs.Errorf(errs.Invalid, "repository %q is a folder, and any of the %d servers may lead: "+
			"use one that they all reach, or mount the same folder on each and say shared = true", r.Name, n)
	}
	return nil
}

// Disable turns the backups off, and leaves those that there are.
func (s *Service) Disable(ctx context.Context) (index uint64, err error) {
	return leader.Index(s.cluster.Commit(ctx, &state.SetStateBackups{}))
}

// Ask returns the ID of a backup that will hold every write acknowledged so far.
func (s *Service) Ask(ctx context.Context) (id string, index uint64, err error) {
	changes, err := s.cluster.Commit(ctx, &state.AskStateBackup{ID: uuid.NewString()})
	if err != nil {
		return "", 0, err
	}
	return changes.StateBackups[0].After.Asked, changes.Index, nil
}
