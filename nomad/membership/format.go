package membership

import (
	"cmp"
	"fmt"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/errs"
)

// OldServer returns a server that is not known to read this binary's format, and whether there is one.
// One that is silent counts too: it may have been taken back to an older version.
func (s *Service) OldServer() (raft.Server, bool) {
	for _, peer := range s.peers() {
		if m, _ := s.members.get(peer.ID); peer.ID != s.store.ID && (m.Format < state.Format || !s.members.isAlive(m)) {
			return peer, true
		}
	}
	return raft.Server{}, false
}

// NameOldServer adds to a refusal for the cluster's format which server holds that back.
func (s *Service) NameOldServer(err error) error {
	if errs.ReasonOf(err) != errs.ReasonOldFormat {
		return err
	}
	peer, found := s.OldServer()
	if !found {
		return err
	}
	m, _ := s.members.get(peer.ID)
	return fmt.Errorf("%w: server %s at %s is not known to be", err, cmp.Or(m.Name, string(peer.ID)), peer.Address)
}
