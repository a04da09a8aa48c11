package nomad

import (
	"errors"
	"time"

	"github.com/pannier-io/pannier/nomad/internal/notify"
	"github.com/pannier-io/pannier/state"
)

// eraseClearText rids this server's folder of the entries and snapshots from before its secrets were sealed.
// What is left to do follows from the state and the files, so a restart loses nothing.
func (s *Server) eraseClearText() {
	changed := make(chan struct{}, 1)
	defer s.fsm.subscribe(func(c *state.Changes) {
		if c == nil || c.Sealing {
			notify.One(changed)
		}
	})()
	for pause := s.Members.GreetInterval(); ; {
		var again <-chan time.Time
		if done, err := s.eraseUntil(s.Cluster().Snapshot().Sealing().ClearUntil); !done {
			s.logger.Info("the Raft files may still hold secrets in the clear; will try again to erase them", "error", err)
			again, pause = time.After(pause), min(2*pause, time.Minute)
		}
		select {
		case <-changed:
		case <-again:
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *Server) eraseUntil(index uint64) (done bool, err error) {
	if index == 0 {
		return true, nil
	}
	if done, err = s.store.EraseUntil(index); done || err != nil {
		return done, err
	}
	if err := s.compact(); err != nil {
		return false, err
	}
	if done, err = s.store.EraseUntil(index); done {
		s.logger.Info("erased the Raft log and snapshots from before secrets were sealed")
	}
	return done, err
}

// compact takes a Raft snapshot, and drops all of the log before it.
func (s *Server) compact() error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	usual := s.raft.ReloadableConfig()
	bare := usual
	bare.TrailingLogs = 0
	if err := s.raft.ReloadConfig(bare); err != nil {
		return err
	}
	return errors.Join(s.raft.Snapshot().Error(), s.raft.ReloadConfig(usual))
}
