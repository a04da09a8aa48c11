// Package copiers keeps the repositories of backups, and is the leader's end of each copier:
// it hands out their work, records their word, and gives up those that cannot start.
package copiers

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/nomad/routing"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// termGrace lets a copier start that has only waited for a leader.
	termGrace  = time.Minute
	retryDelay = time.Second
	// longestSleep only bounds a wait that has no end.
	longestSleep = 24 * time.Hour
)

// Service is one server's.
type Service struct {
	cluster leader.Cluster
	router  *routing.Router
	keys    *keyring.Service
	logger  hclog.Logger

	mu       sync.Mutex
	progress map[structs.AllocID]structs.CopyProgress
}

// New also has the router bring the copiers' calls to the leader.
func New(cluster leader.Cluster, router *routing.Router, keys *keyring.Service, logger hclog.Logger) *Service {
	s := &Service{cluster: cluster, router: router, keys: keys, logger: logger, progress: map[structs.AllocID]structs.CopyProgress{}}
	routing.NodeCall[wire.CopierRequest, wire.CopierReply]{
		Method: wire.Copier, Identity: func(r *wire.CopierRequest) wire.Identity { return r.Identity }, Serve: s.answer,
	}.Handle(router)
	return s
}

// Progress returns what a copier at work has last said. Only the leader knows.
func (s *Service) Progress(k structs.CopierKey) (progress structs.CopyProgress, known bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.cluster.Snapshot().Copier(k); c != nil {
		progress, known = s.progress[c.Alloc]
	}
	return progress, known
}

// noteProgress looks at the state under the lock, so that nothing is kept of a copier whose end has been seen.
func (s *Service) noteProgress(alloc structs.AllocID, progress structs.CopyProgress) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.cluster.Snapshot().CopierOf(alloc); c != nil && !c.Ended() && progress.Total > 0 {
		s.progress[alloc] = progress
	}
}

func (s *Service) forgetEnded(changes *state.Changes) {
	if changes != nil && len(changes.Copiers) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if changes == nil {
		clear(s.progress)
		return
	}
	for _, c := range changes.Copiers {
		if c.After == nil || c.After.Ended() || c.After.Order.Kind.Moves() && c.After.OpenRound() == 0 {
			delete(s.progress, c.Row().Alloc)
		}
	}
}

// Lead gives up copiers that cannot start, for the term.
func (s *Service) Lead(term leader.Term) {
	s.forgetEnded(nil)
	term.Defer(term.Subscribe(s.forgetEnded))
	term.Go(func() {
		for term.Context().Err() == nil {
			watch := term.Snapshot().Watch()
			ctx, cancel := context.WithTimeout(term.Context(), s.giveUpStuck(term, watch.Snapshot))
			_ = watch.Wait(ctx) // either way there is more to look at
			cancel()
		}
	})
}

// giveUpStuck returns how long it is until the next is due.
func (s *Service) giveUpStuck(term leader.Term, snap *state.Snapshot) time.Duration {
	next := longestSleep
	for c := range snap.WaitingCopiers() {
		why, until := snap.CopierPatience(c)
		if until.IsZero() {
			continue
		}
		left := until.Sub(term.Now())
		if until.After(c.CreatedAt) {
			left = max(left, term.Start().Add(termGrace).Sub(term.Now()))
		}
		if left <= 0 {
			failure := errs.AsError(errs.Failed(errs.ReasonCopierStuck, "the copier could not start: %s", why))
			if _, err := term.Commit(term.Context(), &state.FailCopier{Copier: c.Order.Key, Failure: *failure, Index: c.ModifyIndex}); err != nil {
				s.logger.Debug("cannot give a copier up", "copier", c.Order.Key.Name, "error", err)
			}
			left = retryDelay
		}
		next = min(next, left)
	}
	return next
}
