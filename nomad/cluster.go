package nomad

import (
	"context"
	"time"

	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
)

// cluster is the server's leader.Cluster, which outlasts its terms.
type cluster struct{ server *Server }

// Cluster returns the state as this server has it. A follower's may lag, and until CaughtUp it may be empty or partial.
func (s *Server) Cluster() leader.Cluster { return cluster{s} }

// HasACLs reports whether the cluster has had its first token. A server that has yet to apply its log goes by what is in it.
func (s *Server) HasACLs() bool {
	caughtUp := s.CaughtUp()
	return s.Cluster().Snapshot().ACLBootstrap() != 0 || s.fsm.bootstrapInLog && !caughtUp
}

func (c cluster) Snapshot() *state.Snapshot { return c.server.fsm.state.Snapshot() }

func (c cluster) Subscribe(notify func(*state.Changes)) (cancel func()) {
	return c.server.fsm.subscribe(notify)
}

func (c cluster) Commit(ctx context.Context, cmd state.Command) (*state.Changes, error) {
	if t := c.server.term.Load(); t != nil {
		return t.Commit(ctx, cmd)
	}
	return nil, leader.ErrNotLeader
}

func (c cluster) Now() time.Time {
	if t := c.server.term.Load(); t != nil {
		return t.Now()
	}
	return time.Now().UTC()
}

func (c cluster) WhileLeading(ctx context.Context) (context.Context, context.CancelFunc) {
	if t := c.server.term.Load(); t != nil {
		return t.WhileLeading(ctx)
	}
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return ctx, cancel
}
