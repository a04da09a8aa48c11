package membership

import (
	"github.com/hashicorp/raft"
)

// LogEnd is the last entry of a leader's log, in one of its terms.
type LogEnd struct{ Term, Index uint64 }

// AskLogEnd returns the zero value unless the leader has greeted in this term.
func (s *Service) AskLogEnd(leaderID raft.ServerID, address string) LogEnd {
	term := s.raft.CurrentTerm()
	if m, _ := s.members.get(leaderID); m.Term != term {
		_ = s.Greet(address) // the usual rounds report a failure
	}
	m, _ := s.members.get(leaderID)
	// The term is read first, so a leader that is still the same afterwards is that term's.
	if _, id := s.raft.LeaderWithID(); m.Term != term || id != leaderID {
		return LogEnd{}
	}
	return LogEnd{term, m.LastIndex}
}
