package nomad

import (
	"context"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/structs/errs"
)

// leaderWait is how long a request waits for a leader. It covers an election.
const leaderWait = 5 * time.Second

var (
	errNoLeader      = errs.Errorf(errs.Unavailable, "the cluster has no leader: more than half of its servers must be running and able to reach each other")
	errNotLeader     = errs.Errorf(errs.Unavailable, "the leader is changing; nothing was done, so try again")
	errLeaderChanged = errs.Errorf(errs.Uncertain, "the leader changed")
)

// leader is whom this server takes for the leader. id is empty for nobody.
type leader struct {
	id      raft.ServerID
	address string
	// ctx ends with that belief. A dead leader sends no reset, so nothing else ends a call to it.
	ctx    context.Context
	cancel context.CancelCauseFunc
}

func newLeader(ctx context.Context, id raft.ServerID, address raft.ServerAddress) *leader {
	l := &leader{id: id, address: string(address)}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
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
		if old := s.leader.Load(); old.id != id || old.address != string(address) {
			s.leader.Store(newLeader(s.ctx, id, address))
			old.cancel(errLeaderChanged)
			s.leaders.raise()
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
	return t != nil && t.current()
}

// LeaderAddr returns the leader's RPC address, or "" if none is known.
func (s *Server) LeaderAddr() string { return s.leader.Load().address }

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
	err = s.withLeader(ctx, func(*term) error { local = true; return nil }, func(*leader) error { return nil })
	return local, err
}

// withLeader calls here if this server leads, or there if another does. If the
// call does not reach a leader, it tries again with the next one, for a while.
func (s *Server) withLeader(ctx context.Context, here func(*term) error, there func(*leader) error) error {
	giveUp := time.NewTimer(leaderWait)
	defer giveUp.Stop()
	for {
		changed, err := s.leaders.next(), errNoLeader
		var again <-chan time.Time
		if t := s.term.Load(); t != nil && t.current() {
			return here(t)
		}
		if l := s.leader.Load(); l.id != "" && l.id != s.store.ID {
			if err = there(l); errs.ClassOf(err) != errs.Unavailable {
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

// asLeader is withLeader for a call that has been forwarded once, and so goes no further.
func (s *Server) asLeader(ctx context.Context, here func(*term) error) error {
	forwardedInVain := false
	err := s.withLeader(ctx, here, func(*leader) error { forwardedInVain = true; return nil })
	if forwardedInVain {
		return errNotLeader
	}
	return err
}
