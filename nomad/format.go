package nomad

import (
	"cmp"
	"fmt"
	"time"

	"github.com/google/uuid"
	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/errs"
)

// oldServer returns a server that is not known to read this binary's format, and whether there is one.
// One that is silent counts too: it may have been taken back to an older version.
func (s *Server) oldServer() (raft.Server, bool) {
	for _, peer := range s.peers() {
		if m, _ := s.members.get(peer.ID); peer.ID != s.store.ID && (m.Format < state.Format || !s.members.isAlive(m)) {
			return peer, true
		}
	}
	return raft.Server{}, false
}

// nameOldServer adds to a refusal for the cluster's format which server holds that back.
func (s *Server) nameOldServer(err error) error {
	if errs.ReasonOf(err) != errs.ReasonOldFormat {
		return err
	}
	peer, found := s.oldServer()
	if !found {
		return err
	}
	m, _ := s.members.get(peer.ID)
	return fmt.Errorf("%w: server %s at %s is not known to be", err, cmp.Or(m.Name, string(peer.ID)), peer.Address)
}

// raiseFormat takes the cluster to this binary's format if every server reads it, and reports whether it is there.
func (t *term) raiseFormat() bool {
	s := t.server
	if s.State().Snapshot().Format() == state.Format {
		return true
	}
	if _, found := s.oldServer(); found {
		return false
	}
	if _, err := t.commit(t.ctx, &state.RaiseFormat{Format: state.Format, ClusterID: uuid.NewString()}); err != nil {
		s.logger.Warn("cannot raise the cluster's format", "error", err)
		return false
	}
	s.logger.Info("every server reads the newest format, and the cluster now uses it", "format", state.Format)
	return true
}

// awaitUpgrade raises the format once the last server has been upgraded.
func (t *term) awaitUpgrade() {
	for !t.raiseFormat() {
		select {
		case <-time.After(t.server.greetInterval()):
		case <-t.ctx.Done():
			return
		}
	}
}
