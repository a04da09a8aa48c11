package nomad

import (
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/nomad/membership"
)

// catchUpPoll is how often a starting follower looks at its progress, of which Raft gives no notice.
const catchUpPoll = 20 * time.Millisecond

// CaughtUp reports whether this server has, at some time since it started,
// applied all that a leader had. Until then its state must answer no request.
func (s *Server) CaughtUp() bool {
	if !s.caughtUp.Load() && s.Leading() {
		s.caughtUp.Store(true)
	}
	return s.caughtUp.Load()
}

// catchUp returns once CaughtUp is true. The goal is the end of the leader's
// log: a follower's own commit index rises no further than what it has received.
func (s *Server) catchUp() {
	var goal membership.LogEnd
	for {
		changed := s.leaders.Next()
		var again <-chan time.Time
		if l := s.leader.Load(); l.id != "" && l.id != s.store.ID {
			// A later leader may have dropped the end of an earlier one's log.
			if goal.Term != s.raft.CurrentTerm() {
				goal = s.Members.AskLogEnd(l.id, l.Address)
			}
			if goal.Index > 0 && s.hasApplied(goal.Index) {
				s.caughtUp.Store(true)
			}
			again = time.After(catchUpPoll)
		}
		if s.CaughtUp() {
			return
		}
		select {
		case <-changed:
		case <-again:
		case <-s.ctx.Done():
			return
		}
	}
}

// hasApplied reports whether the state has every command up to the index.
// Raft counts an entry as applied once it has queued it.
func (s *Server) hasApplied(index uint64) bool {
	if s.raft.AppliedIndex() < index {
		return false
	}
	snapshots, err := s.store.Snapshots.List()
	done := s.progress.applied.Load()
	if len(snapshots) > 0 && snapshots[0].Index <= s.raft.AppliedIndex() {
		done = max(done, snapshots[0].Index)
	}
	for ; err == nil && index > done; index-- {
		var entry raft.Log
		if err = s.store.Log.GetLog(index, &entry); entry.Type == raft.LogCommand {
			return false
		}
	}
	// An entry that cannot be applied stops the server.
	return err == nil && s.ctx.Err() == nil
}

// progress notes the last entry that has reached the state.
type progress struct {
	raft.BatchingFSM
	applied atomic.Uint64
}

func (p *progress) ApplyBatch(logs []*raft.Log) []any {
	defer p.applied.Store(logs[len(logs)-1].Index)
	return p.BatchingFSM.ApplyBatch(logs)
}
