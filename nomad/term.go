package nomad

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/state"
)

// term is one unbroken spell as leader. It owns the leader's loops and all that the leader keeps in memory.
type term struct {
	server *Server
	number uint64
	// elected has a monotonic reading. It is no earlier than the election.
	elected time.Time

	proposer *proposer
	verifier *verifier
	pulses   *pulses
	feeds    *feeds
	usage    *usageCache

	ctx    context.Context
	cancel context.CancelCauseFunc
	// mu keeps work from being added once end has begun to wait for it.
	mu   sync.RWMutex
	work sync.WaitGroup
}

// lead starts and ends terms as Raft's elections go.
func (s *Server) lead() {
	for s.ctx.Err() == nil {
		t := s.startTerm()
		interlude := func() {}
		var again <-chan time.Time
		if t == nil && s.raft.State() == raft.Leader {
			again = time.After(s.config.ElectionTimeout)
		}
		select {
		case <-s.raft.LeaderCh():
		case interlude = <-s.interludes:
		case <-again:
		case <-s.ctx.Done():
		}
		if t != nil {
			t.end()
		}
		interlude()
	}
}

// startTerm returns nil unless this server leads.
func (s *Server) startTerm() *term {
	number := s.raft.CurrentTerm()
	if s.raft.State() != raft.Leader {
		return nil
	}
	t := &term{server: s, number: number, elected: time.Now()}
	if err := s.raft.Barrier(raftTimeout).Error(); err != nil {
		s.logger.Warn("elected, but could not catch up", "error", err)
		return nil
	}
	// News of this election may still be waiting. current covers whatever else is dropped with it.
	select {
	case <-s.raft.LeaderCh():
	default:
	}
	t.ctx, t.cancel = context.WithCancelCause(s.ctx)
	if !t.current() {
		t.cancel(errLeaderChanged)
		return nil
	}
	t.proposer = &proposer{apply: s.raft.Apply, leading: t.current}
	t.verifier, t.feeds, t.usage, t.pulses = newVerifier(t), newFeeds(), newUsageCache(), newPulses(t)
	// A new cluster must take no request in an old format.
	t.raiseFormat()
	t.pulses.expectAll()
	s.term.Store(t)
	unsubscribe := s.Subscribe(t.notify)
	t.spawn(func() { <-t.ctx.Done(); unsubscribe() })
	t.spawn(t.verifier.run)
	t.spawn(t.runAutopilot)
	t.spawn(t.watchDisk)
	t.spawn(t.awaitUpgrade)
	t.spawn(func() { s.runVolumes(t.ctx) })
	t.spawn(func() { s.runScheduler(t.ctx) })
	s.leaders.raise()
	s.logger.Info("leading the cluster", "term", number)
	return t
}

func (t *term) end() {
	t.mu.Lock()
	t.cancel(errLeaderChanged)
	t.mu.Unlock()
	t.work.Wait()
	t.pulses.stop()
	// The term stays in place until here, so that its loops never see another clock.
	t.server.term.Store(nil)
	t.server.leaders.raise()
	t.server.logger.Info("no longer leading the cluster", "term", t.number)
}

// current reports whether the term goes on, as far as this server knows.
func (t *term) current() bool {
	r := t.server.raft
	return t.ctx.Err() == nil && r.State() == raft.Leader && r.CurrentTerm() == t.number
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

// spawn runs f, which must return once t.ctx has ended.
func (t *term) spawn(f func()) {
	if t.enter() {
		go func() { defer t.work.Done(); f() }()
	}
}

func (t *term) notify(changes *state.Changes) {
	if changes != nil {
		t.feeds.wake(t.server.State().Snapshot(), changes)
		t.usage.prune(changes)
	}
}

// now is the wall clock at the election plus the time since, so it never jumps.
func (t *term) now() time.Time { return t.since().Add(time.Since(t.elected)) }

// since is the start of the term, by its own clock.
func (t *term) since() time.Time { return t.elected.Round(0).UTC() }

// now is the leader's clock. Elsewhere it is the wall clock.
func (s *Server) now() time.Time {
	if t := s.term.Load(); t != nil {
		return t.now()
	}
	return time.Now().UTC()
}

// inTerm runs f on the leader, and keeps the term from ending until f returns.
func (s *Server) inTerm(f func(*term) error) error {
	t := s.term.Load()
	if t == nil || !t.enter() {
		return errNotLeader
	}
	defer t.work.Done()
	return f(t)
}
