package nomad

import (
	"context"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/structs/errs"
)

// leaderWait is how long a request waits for a leader. It covers an election.
const leaderWait = 5 * time.Second

var errNoLeader = errs.Errorf(errs.Unavailable, "the cluster has no leader: more than half of its servers must be running and able to reach each other")

// knownLeader is whom this server takes for the leader. id is empty for nobody.
type knownLeader struct {
	id raft.ServerID
	leader.Remote
	cancel context.CancelCauseFunc
}

func newLeader(ctx context.Context, id raft.ServerID, address raft.ServerAddress) *knownLeader {
	l := &knownLeader{id: id, Remote: leader.Remote{Address: string(address), Since: time.Now()}}
	l.Context, l.cancel = context.WithCancelCause(ctx)
	return l
}

// followLeader keeps s.leader up to date.
func (s *Server) followLeader() {
	changed := make(chan raft.Observation, 1)
	observer := raft.NewObserver(changed, false, func(o *raft.Observation) bool {
		_, ofLeader := o.Data.(raft.LeaderObservation)
		return ofLeader
	})
	s.raft.RegisterObserver(observer)
	defer s.raft.DeregisterObserver(observer)
	for {
		address, id := s.raft.LeaderWithID()
		if old := s.leader.Load(); old.id != id || old.Address != string(address) {
			s.leader.Store(newLeader(s.ctx, id, address))
			old.cancel(leader.ErrChanged)
			s.leaders.Raise()
		}
		select {
		case <-changed:
		case <-s.ctx.Done():
			return
		}
	}
}

// Leading reports whether this server leads, and has caught up with all earlier leaders' writes.
func (s *Server) Leading() bool {
	t := s.term.Load()
	return t != nil && t.Current()
}

// VerifyLeader returns nil only if this server's state holds every write that any leader had acknowledged when it was called.
func (s *Server) VerifyLeader(ctx context.Context) error {
	t := s.term.Load()
	if t == nil {
		return leader.ErrNotLeader
	}
	return t.requestVerifier.Verify(ctx)
}

// LeaderAddr returns the leader's RPC address, or "" if none is known.
func (s *Server) LeaderAddr() string { return s.leader.Load().Address }

// LastContact returns how long ago this server heard from the leader. It is zero on the leader.
func (s *Server) LastContact() time.Duration {
	if heard := s.raft.LastContact(); !heard.IsZero() && s.raft.State() != raft.Leader {
		return time.Since(heard)
	}
	return 0
}

// AwaitLeader waits a few seconds at most for a leader, and reports whether it is this server.
func (s *Server) AwaitLeader(ctx context.Context) (local bool, err error) {
	if s.Leading() {
		return true, nil
	}
	err = cluster{s}.WithLeader(ctx, func(leader.Term) error { local = true; return nil }, func(leader.Remote) error { return nil })
	return local, err
}

func (c cluster) WithLeader(ctx context.Context, here func(leader.Term) error, there func(leader.Remote) error) error {
	s := c.server
	giveUp := time.NewTimer(leaderWait)
	defer giveUp.Stop()
	for {
		changed, err := s.leaders.Next(), errNoLeader
		var again <-chan time.Time
		if t := s.term.Load(); t != nil && t.Current() {
			return here(t)
		}
		if l := s.leader.Load(); l.id != "" && l.id != s.store.ID {
			if err = there(l.Remote); errs.ClassOf(err) != errs.Unavailable {
				return err
			}
			again = time.After(s.config.ElectionTimeout / 3)
		}
		select {
		case <-changed:
		case <-again:
		case <-giveUp.C:
			return err
		case <-ctx.Done():
			return err
		case <-s.ctx.Done():
			return errStopped
		}
	}
}
