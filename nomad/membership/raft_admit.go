package membership

import (
	"net"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/internal/rpc"
	"github.com/pannier-io/pannier/structs/errs"
)

// AdmitRaft lets in only the Raft connections that are meant for this server.
func (s *Service) AdmitRaft(conn net.Conn, header *rpc.RaftHeader) (net.Conn, error) {
	s.founding.Lock()
	defer s.founding.Unlock()
	own := raftSelf{id: s.store.ID, cluster: s.store.Cluster(), peers: s.peers()}
	if header == nil {
		return conn, own.checkUnnamed(s.members.alive())
	}
	caller := raft.Server{ID: raft.ServerID(header.From), Address: raft.ServerAddress(header.FromAddress)}
	if err := own.check(header, s.lastAddress(caller.ID)); err != nil {
		return nil, err
	}
	if own.cluster == "" {
		// Two clusters may both have taken a new server in. It is the first one's.
		s.recordCluster(header.Cluster)
	}
	return &peerConn{conn, s.members, caller}, nil
}

// raftSelf is what a server knows of itself when a Raft connection arrives.
type raftSelf struct {
	id      raft.ServerID
	cluster string
	peers   []raft.Server
}

// check takes the address at which the caller is known, or "".
func (own raftSelf) check(header *rpc.RaftHeader, knownAt string) error {
	// A peer is of this cluster even while the two differ on its ID: see clusterFor.
	_, isPeer := findPeer(own.peers, raft.ServerID(header.From))
	switch {
	case header.To != string(own.id):
		return errs.Errorf(errs.Conflict, "the server there is %s, and not %.64s", own.id, header.To)
	case own.cluster != "" && header.Cluster != own.cluster && !isPeer:
		return errs.Errorf(errs.Conflict, "the server there belongs to another cluster")
	case knownAt != "" && knownAt != header.FromAddress:
		return errs.Errorf(errs.Conflict, "the server there knows this one's ID at %s", knownAt)
	}
	return nil
}

// checkUnnamed judges a connection that names nobody, by the greetings of the
// servers that could have opened it. One that does not list this server may be
// calling an earlier one at this address, whose vote a newcomer must not give.
func (own raftSelf) checkUnnamed(others []member) error {
	var listed, unlisted bool
	for _, m := range others {
		if !m.NamesRaft && len(m.Peers) > 0 {
			lists := slices.Contains(m.Peers, string(own.id))
			listed, unlisted = listed || lists, unlisted || !lists
		}
	}
	if _, votes := findPeer(voters(own.peers), own.id); !listed || unlisted && !votes {
		return errs.Errorf(errs.Conflict, "it names no server, and may be meant for another")
	}
	return nil
}
