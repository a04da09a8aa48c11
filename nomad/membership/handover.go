package membership

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/structs/errs"
)

// leaveWait covers an election, and the commit of the new configuration.
const leaveWait = 5 * time.Second

// HandOver passes leadership to a running voter, so that nobody waits for an election.
func (s *Service) HandOver() { s.handOverTo(s.successors()) }

// HandOverForRoom passes leadership to a voter whose disk is known not to be full, if there is one.
func (s *Service) HandOverForRoom() {
	s.handOverTo(slices.DeleteFunc(s.successors(), func(peer raft.Server) bool {
		m, known := s.members.get(peer.ID)
		return !known || m.DiskFull
	}))
}

// HandOverTo makes that server the leader, unless it is already.
func (s *Service) HandOverTo(idOrAddress string) error {
	peer, err := s.needPeer(idOrAddress)
	if err != nil || peer.ID == s.store.ID {
		return err
	}
	if peer.Suffrage == raft.Voter {
		s.handOverTo([]raft.Server{peer})
	}
	if s.leaderID() != peer.ID {
		return errs.Errorf(errs.Conflict, "server %s has not taken over: it has no vote, does not answer, or has lost the election", idOrAddress)
	}
	return nil
}

// successors returns the other voters, best first.
func (s *Service) successors() []raft.Server {
	others := slices.DeleteFunc(voters(s.peers()), func(p raft.Server) bool { return p.ID == s.store.ID })
	// Those heard from last are likeliest to be running.
	slices.SortFunc(others, func(a, b raft.Server) int {
		first, _ := s.members.get(a.ID)
		second, _ := s.members.get(b.ID)
		return cmp.Compare(time.Since(first.heard), time.Since(second.heard))
	})
	return others
}

func (s *Service) handOverTo(successors []raft.Server) {
	for _, peer := range successors {
		if s.raft.State() != raft.Leader || !s.answers(peer) {
			continue
		}
		if err := s.raft.LeadershipTransferToServer(peer.ID, peer.Address).Error(); err != nil {
			s.logger.Warn("cannot hand leadership over", "to", peer.Address, "error", err)
			continue
		}
		// With only a bare quorum running, the successor needs this server's vote.
		ctx, cancel := context.WithTimeout(s.ctx, s.config.ElectionTimeout)
		defer cancel()
		_, _ = s.server.AwaitLeader(ctx)
		return
	}
}

// Leave takes this server out of the cluster for good, unless it is the only
// voter. Shutdown must follow. If it is started again it joins as a new one does.
func (s *Service) Leave(ctx context.Context) error {
	if len(voters(s.peers())) < 2 {
		return nil
	}
	s.leaving.Store(true)
	s.HandOver()
	ctx, cancel := context.WithTimeout(ctx, leaveWait)
	defer cancel()
	for {
		if address := s.leaderAddress(); address != "" && address != s.address && s.Greet(address) == nil {
			m, known := s.members.get(s.leaderID())
			if known && !slices.Contains(m.Peers, string(s.store.ID)) {
				return nil
			}
		}
		if _, isPeer := findPeer(s.peers(), s.store.ID); !isPeer {
			return nil
		}
		select {
		case <-time.After(s.config.ElectionTimeout / 10):
		case <-ctx.Done():
			return errs.Errorf(errs.Uncertain, "no leader confirmed that this server has left the cluster")
		}
	}
}
