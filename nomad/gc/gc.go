// Package gc removes finished jobs, evaluations and nodes, and expired tokens.
package gc

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
)

const (
	collectEvery = 5 * time.Minute
	// tokensPerEntry bounds the expired tokens that one entry removes.
	tokensPerEntry = 1024
)

// Service collects regularly while this server leads, and on request.
type Service struct {
	cluster leader.Cluster
	keep    scheduler.Retention
	logger  hclog.Logger
}

// New returns the service of one server.
func New(cluster leader.Cluster, keep scheduler.Retention, logger hclog.Logger) *Service {
	return &Service{cluster, keep, logger}
}

// Lead collects regularly for the term.
func (s *Service) Lead(term leader.Term) { term.Go(func() { s.collectRegularly(term.Context()) }) }

func (s *Service) collectRegularly(ctx context.Context) {
	keep := s.keep
	ticker := time.NewTicker(max(time.Second, min(collectEvery, keep.Jobs, keep.Evals, keep.Nodes)))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := s.collect(ctx, keep); err != nil && ctx.Err() == nil {
			s.logger.Warn("garbage collection failed", "error", err)
		}
	}
}

// Collect removes all that is finished, however recently. No release of a volume ever waits for it.
func (s *Service) Collect(ctx context.Context) error {
	term, cancel := s.cluster.WhileLeading(ctx)
	defer cancel()
	if term.Err() != nil {
		return leader.ErrNotLeader
	}
	return s.collect(ctx, scheduler.Retention{})
}

func (s *Service) collect(ctx context.Context, keep scheduler.Retention) error {
	snap := s.cluster.Snapshot()
	var entries []state.Command
	for _, entry := range scheduler.Garbage(snap, s.cluster.Now(), keep) {
		entries = append(entries, entry)
	}
	var expired []string
	for token := range snap.Tokens(state.Page{}) {
		if token.Expired(s.cluster.Now()) {
			expired = append(expired, token.AccessorID)
		}
	}
	for part := range slices.Chunk(expired, tokensPerEntry) {
		entries = append(entries, &state.DeleteTokens{Accessors: part})
	}
	for _, entry := range entries {
		if _, err := s.cluster.Commit(ctx, entry); err != nil {
			return err
		}
	}
	return nil
}
