package nomad

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/nomad/internal/lifetime"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/nomad/quorum"
)

// term is the server's leader.Term. It owns the leader's loops.
type term struct {
	cluster
	number uint64
	// elected has a monotonic reading. It is no earlier than the election.
	elected time.Time

	proposer *proposer
	// verifier is for the subjects, and requestVerifier for the HTTP API.
	verifier, requestVerifier *quorum.Verifier

	ctx    context.Context
	cancel context.CancelCauseFunc
	// serving holds the loops back until the server's requests and clock are this term's.
	serving chan struct{}
	// mu keeps work from being added once end has begun to wait for it.
	mu       sync.RWMutex
	work     sync.WaitGroup
	deferred []func()
}

// lead starts and ends terms as Raft's elections go.
func (s *Server) lead() {
	for s.ctx.Err() == nil {
		t := s.startTerm()
		between := func() {}
		var again <-chan time.Time
		if t == nil && s.raft.State() == raft.Leader {
			again = time.After(s.config.ElectionTimeout)
		}
		select {
		case <-s.raft.LeaderCh():
		case between = <-s.betweenTerms:
		case <-again:
		case <-s.ctx.Done():
		}
		if t != nil {
			t.end()
		}
		between()
	}
}

// startTerm returns nil unless this server leads.
func (s *Server) startTerm() *term {
	number := s.raft.CurrentTerm()
	if s.raft.State() != raft.Leader {
		return nil
	}
	t := &term{cluster: cluster{s}, number: number, elected: time.Now(), serving: make(chan struct{})}
	if err := s.raft.Barrier(raftTimeout).Error(); err != nil {
		s.logger.Warn("elected, but could not catch up", "error", err)
		return nil
	}
	// News of this election may still be waiting. Current covers whatever else is dropped with it.
	select {
	case <-s.raft.LeaderCh():
	default:
	}
	t.ctx, t.cancel = context.WithCancelCause(s.ctx)
	if !t.Current() {
		t.cancel(leader.ErrChanged)
		return nil
	}
	t.proposer = &proposer{apply: s.raft.Apply, leading: t.Current}
	t.verifier = quorum.Start(t, number, s.Members, 2*s.config.ElectionTimeout, quorum.Paced)
	t.requestVerifier = quorum.Start(t, number, s.Members, 2*s.config.ElectionTimeout, quorum.Unpaced)
	// A new cluster must take no request in an old format.
	t.raiseFormat()
	if err := s.Auth.TakeFirstToken(t, len(s.Members.Addresses()) == 1); err != nil {
		s.logger.Error("cannot store the first token; a restart tries again", "error", err)
	}
	t.Go(t.awaitUpgrade)
	t.Go(t.watchDisk)
	for _, subject := range s.subjects {
		subject.Lead(t)
	}
	s.term.Store(t)
	close(t.serving)
	s.leaders.Raise()
	s.logger.Info("leading the cluster", "term", number)
	return t
}

func (t *term) end() {
	t.mu.Lock()
	t.cancel(leader.ErrChanged)
	t.mu.Unlock()
	t.work.Wait()
	for _, f := range slices.Backward(t.deferred) {
		f()
	}
	// The term stays in place until here, so that its loops never see another clock.
	t.server.term.Store(nil)
	t.server.leaders.Raise()
	t.server.logger.Info("no longer leading the cluster", "term", t.number)
}

func (t *term) Context() context.Context         { return t.ctx }
func (t *term) Start() time.Time                 { return t.elected.Round(0).UTC() }
func (t *term) Verify(ctx context.Context) error { return t.verifier.Verify(ctx) }
func (t *term) Defer(f func())                   { t.deferred = append(t.deferred, f) }

// Now is the wall clock at the election plus the time since, so it never jumps.
func (t *term) Now() time.Time { return t.Start().Add(time.Since(t.elected)) }

func (t *term) Current() bool {
	r := t.server.raft
	return t.ctx.Err() == nil && r.State() == raft.Leader && r.CurrentTerm() == t.number
}

func (t *term) WhileLeading(ctx context.Context) (context.Context, context.CancelFunc) {
	return lifetime.Both(ctx, t.ctx)
}

func (t *term) Go(f func()) {
	if t.enter() {
		go func() {
			defer t.work.Done()
			<-t.serving
			f()
		}()
	}
}

func (t *term) Do(f func() error) error {
	if !t.enter() {
		return leader.ErrNotLeader
	}
	defer t.work.Done()
	return f()
}

// enter makes end wait for t.work.Done. It returns false if the term is over.
func (t *term) enter() bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	if t.ctx.Err() != nil {
		return false
	}
	t.work.Add(1)
	return true
}
