package nomad

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/structs/errs"
)

// Peer is a server in the Raft configuration.
type Peer struct {
	ID, Name, Address string
	Leader, Voter     bool
}

// Peers returns the Raft configuration, and the index of the log's last entry.
func (s *Server) Peers() ([]Peer, uint64) {
	names := map[string]string{}
	for _, m := range s.Members() {
		names[m.ID] = m.Name
	}
	var peers []Peer
	for _, p := range s.peers() {
		peers = append(peers, Peer{
			ID: string(p.ID), Name: names[string(p.ID)], Address: string(p.Address),
			Leader: p.ID == s.leader.Load().id, Voter: p.Suffrage == raft.Voter,
		})
	}
	return peers, s.raft.LastIndex()
}

// RemovePeer takes a stopped server, named by its ID or its address, out of the Raft configuration.
func (s *Server) RemovePeer(_ context.Context, idOrAddress string) error {
	return s.inTerm(func(*term) error {
		peers := s.peers()
		i := slices.IndexFunc(peers, func(p raft.Server) bool { return string(p.ID) == idOrAddress || string(p.Address) == idOrAddress })
		if i < 0 {
			return errs.Errorf(errs.NotFound, "no server has the ID or address %.140q", idOrAddress)
		}
		if peers[i].ID == s.store.ID || s.answers(peers[i]) {
			return errs.Errorf(errs.Conflict, "server %s is running, and would join again: stop it first", idOrAddress)
		}
		s.members.forget(peers[i].ID)
		return s.classifyRaftError(s.raft.RemoveServer(peers[i].ID, 0, raftTimeout).Error())
	})
}

// answers reports whether the peer is running now.
func (s *Server) answers(peer raft.Server) bool {
	ctx, cancel := context.WithTimeout(s.ctx, s.config.ElectionTimeout)
	defer cancel()
	_, ok := s.termOf(ctx, peer)
	return ok
}

// handOver passes leadership to a running voter, so that nobody waits for an election.
func (s *Server) handOver() { s.handOverTo(s.successors()) }

// successors returns the other voters, best first.
func (s *Server) successors() []raft.Server {
	others := slices.DeleteFunc(voters(s.peers()), func(p raft.Server) bool { return p.ID == s.store.ID })
	// Those heard from last are likeliest to be running.
	slices.SortFunc(others, func(a, b raft.Server) int {
		first, _ := s.members.get(a.ID)
		second, _ := s.members.get(b.ID)
		return cmp.Compare(time.Since(first.heard), time.Since(second.heard))
	})
	return others
}

func (s *Server) handOverTo(successors []raft.Server) {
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
		_ = s.withLeader(ctx, func(*term) error { return nil }, func(*leader) error { return nil })
		return
	}
}

// Leave takes this server out of the cluster for good, unless it is the only
// voter. Shutdown must follow. If it is started again it joins as a new one does.
func (s *Server) Leave(ctx context.Context) error {
	if len(voters(s.peers())) < 2 {
		return nil
	}
	s.leaving.Store(true)
	s.handOver()
	ctx, cancel := context.WithTimeout(ctx, leaderWait)
	defer cancel()
	for {
		if address := s.LeaderAddr(); address != "" && address != s.address && s.greet(address) == nil {
			m, known := s.members.get(s.leader.Load().id)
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
