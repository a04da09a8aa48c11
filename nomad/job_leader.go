package nomad

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
)

const (
	collectEvery = 5 * time.Minute
	// tokensPerEntry bounds the expired tokens that one entry removes.
	tokensPerEntry = 1024
)

// jobLoops is the server's part in jobs.
type jobLoops struct{ scheduler *scheduler.Runner }

// setUpJobs runs once, before the server serves.
func (s *Server) setUpJobs() {
	s.scheduler = scheduler.NewRunner(scheduler.Config{
		Snapshot: func() *state.Snapshot { return s.State().Snapshot() },
		Commit: func(ctx context.Context, cmd state.Command) error {
			_, err := s.commit(ctx, cmd)
			return err
		},
		Now:    s.now,
		Logger: s.logger.Named("scheduler"),
	})
}

// runScheduler runs for one term, until the context ends.
func (s *Server) runScheduler(ctx context.Context) {
	defer s.Subscribe(s.scheduler.Notify)()
	var loops sync.WaitGroup
	loops.Go(func() { s.collectRegularly(ctx) })
	s.scheduler.Run(ctx)
	loops.Wait()
}

func (s *Server) collectRegularly(ctx context.Context) {
	keep := scheduler.Retention{Jobs: s.config.JobGCThreshold, Evals: s.config.EvalGCThreshold, Nodes: s.config.NodeGCThreshold}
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

// CollectGarbage removes all that is finished, however recently. No release of a volume ever waits for it.
func (s *Server) CollectGarbage(ctx context.Context) error {
	return s.inTerm(func(*term) error { return s.collect(ctx, scheduler.Retention{}) })
}

func (s *Server) collect(ctx context.Context, keep scheduler.Retention) error {
	snap := s.State().Snapshot()
	var entries []state.Command
	for _, entry := range scheduler.Garbage(snap, s.now(), keep) {
		entries = append(entries, entry)
	}
	var expired []string
	for token := range snap.Tokens(state.Page{}) {
		if s.expired(token) {
			expired = append(expired, token.AccessorID)
		}
	}
	for part := range slices.Chunk(expired, tokensPerEntry) {
		entries = append(entries, &state.DeleteTokens{Accessors: part})
	}
	for _, entry := range entries {
		if _, err := s.commit(ctx, entry); err != nil {
			return err
		}
	}
	return nil
}
