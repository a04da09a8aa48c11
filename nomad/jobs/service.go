// Package jobs takes the requests that start and stop jobs, and runs the scheduler while this server leads.
package jobs

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
)

// Service serves the requests about jobs and their allocations.
type Service struct {
	cluster      leader.Cluster
	keys         *keyring.Service
	keepReplaced time.Duration
	scheduler    *scheduler.Runner
}

// New returns the service of one server.
func New(cluster leader.Cluster, keys *keyring.Service, keepReplaced time.Duration, logger hclog.Logger) *Service {
	return &Service{cluster, keys, keepReplaced, scheduler.NewRunner(scheduler.Config{
		Snapshot: cluster.Snapshot,
		Commit: func(ctx context.Context, cmd state.Command) error {
			_, err := cluster.Commit(ctx, cmd)
			return err
		},
		Now:          cluster.Now,
		KeepReplaced: keepReplaced,
		Logger:       logger,
	})}
}

// Lead runs the scheduler for the term.
func (s *Service) Lead(term leader.Term) {
	term.Go(func() {
		defer term.Subscribe(s.scheduler.Notify)()
		s.scheduler.Run(term.Context())
	})
}
