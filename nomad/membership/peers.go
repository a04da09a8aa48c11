package membership

import (
	"context"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/internal/links"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/structs/errs"
)

// Peer is a server in the Raft configuration.
type Peer struct {
	ID, Name, Address string
	Leader, Voter     bool
}

// Peers returns the Raft configuration, and the index of the log's last entry.
func (s *Service) Peers() ([]Peer, uint64) {
	names := map[string]string{}
	for _, m := range s.List() {
		names[m.ID] = m.Name
	}
	var peers []Peer
	for _, p := range s.peers() {
		peers = append(peers, Peer{
			ID: string(p.ID), Name: names[string(p.ID)], Address: string(p.Address),
			Leader: p.ID == s.leaderID(), Voter: p.Suffrage == raft.Voter,
		})
	}
	return peers, s.raft.LastIndex()
}

// Contacts returns the other servers in the Raft configuration that are alive, and how many voters there are in all.
func (s *Service) Contacts() (alive []links.Contact, allVoters int) {
	peers := s.peers()
	for _, m := range s.members.alive() {
		if peer, isPeer := findPeer(peers, raft.ServerID(m.ID)); isPeer {
			alive = append(alive, links.Contact{ID: m.ID, Address: m.Address, KeysSum: m.KeysSum, Voter: peer.Suffrage == raft.Voter})
		}
	}
	return alive, len(voters(peers))
}

// RemovePeer takes a stopped server, named by its ID or its address, out of the Raft configuration.
func (s *Service) RemovePeer(idOrAddress string) error {
	peer, err := s.needPeer(idOrAddress)
	if err != nil {
		return err
	}
	if peer.ID == s.store.ID || s.answers(peer) {
		return errs.Errorf(errs.Conflict, "server %s is running, and would join again: stop it first", idOrAddress)
	}
	s.members.forget(peer.ID)
	return s.server.RemoveFromRaft(peer.ID)
}

// needPeer is for the leader alone, whose configuration is the latest.
func (s *Service) needPeer(idOrAddress string) (raft.Server, error) {
	if !s.server.Leading() {
		return raft.Server{}, leader.ErrNotLeader
	}
	for _, peer := range s.peers() {
		if string(peer.ID) == idOrAddress || string(peer.Address) == idOrAddress {
			return peer, nil
		}
	}
	return raft.Server{}, errs.Errorf(errs.NotFound, "no server has the ID or address %.140q", idOrAddress)
}

// answers reports whether the peer is running now.
func (s *Service) answers(peer raft.Server) bool {
	ctx, cancel := context.WithTimeout(s.ctx, s.config.ElectionTimeout)
	defer cancel()
	_, ok := s.TermOf(ctx, peer)
	return ok
}

// TermOf asks a server, which may be this one, for its term. ok is false unless that very server answers.
func (s *Service) TermOf(ctx context.Context, peer raft.Server) (number uint64, ok bool) {
	if peer.ID == s.store.ID {
		return s.raft.CurrentTerm(), true
	}
	reply, err := wire.Term.Call(ctx, s.links.To(s.members.addressOf(peer)), &wire.Empty{})
	if err != nil || reply.ID != string(peer.ID) {
		return 0, false
	}
	return reply.Term, true
}

// peers returns the latest Raft configuration. It is empty until this server is part of a cluster.
func (s *Service) peers() []raft.Server { return s.raft.GetConfiguration().Configuration().Servers }

// Voters returns the servers of the latest Raft configuration that have a vote.
func (s *Service) Voters() []raft.Server { return voters(s.peers()) }

func findPeer(peers []raft.Server, id raft.ServerID) (raft.Server, bool) {
	if i := slices.IndexFunc(peers, func(p raft.Server) bool { return p.ID == id }); i >= 0 {
		return peers[i], true
	}
	return raft.Server{}, false
}

func voters(peers []raft.Server) []raft.Server {
	return slices.DeleteFunc(slices.Clone(peers), func(p raft.Server) bool { return p.Suffrage != raft.Voter })
}

// Addresses returns this server's address, and then those of its peers.
func (s *Service) Addresses() []string {
	addresses := []string{s.address}
	for _, peer := range s.peers() {
		if peer.ID != s.store.ID {
			addresses = append(addresses, string(peer.Address))
		}
	}
	return addresses
}
