package nomad

import (
	"context"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

func (s *Server) Commit(ctx context.Context, cmd state.Command) (*state.Changes, error) {
	return s.commit(ctx, cmd)
}

func (s *Server) CallController(ctx context.Context, node structs.NodeID, call *structs.ControllerCall) (*structs.ControllerResult, error) {
	return s.callController(ctx, node, call)
}

// Crash stops the server without handing leadership over.
func (s *Server) Crash() error { return s.shutdown() }

// Compact takes a Raft snapshot, and drops the log before it.
func (s *Server) Compact() error {
	config := s.raft.ReloadableConfig()
	config.TrailingLogs = 0
	if err := s.raft.ReloadConfig(config); err != nil {
		return err
	}
	return s.raft.Snapshot().Error()
}

// AppendRaw commits an entry as another version might have written it.
func (s *Server) AppendRaw(entry []byte) { s.raft.Apply(s.fsm.key.Seal(entry), 0) }

func (s *Server) Now() time.Time { return s.now() }

// BetweenTerms runs f while this server's loops are stopped. If it leads, they then start afresh.
func (s *Server) BetweenTerms(f func()) {
	done := make(chan struct{})
	s.interludes <- func() { defer close(done); f() }
	<-done
}
