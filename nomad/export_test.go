package nomad

import "github.com/pannier-io/pannier/state"

// Crash stops the server without handing leadership over.
func (s *Server) Crash() error { return s.shutdown() }

// Compact takes a Raft snapshot, and drops the log before it.
func (s *Server) Compact() error { return s.compact() }

// AppendRaw commits an entry as another version might have written it.
func (s *Server) AppendRaw(entry []byte) { s.raft.Apply(s.fsm.key.Seal(entry), 0) }

// BetweenTerms runs f while this server's loops are stopped. If it leads, they then start afresh.
func (s *Server) BetweenTerms(f func()) {
	done := make(chan struct{})
	s.betweenTerms <- func() { defer close(done); f() }
	<-done
}

func (s *Server) State() *state.Store { return s.fsm.state }

func (s *Server) Term() uint64 { return s.raft.CurrentTerm() }
