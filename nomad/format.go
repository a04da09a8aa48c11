package nomad

import (
	"time"

	"github.com/google/uuid"

	"github.com/pannier-io/pannier/state"
)

// raiseFormat takes the cluster to this binary's format if every server reads it, and reports whether it is there.
func (t *term) raiseFormat() bool {
	s := t.server
	if s.Cluster().Snapshot().Format() == state.Format {
		return true
	}
	if _, found := s.Members.OldServer(); found {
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
		case <-time.After(t.server.Members.GreetInterval()):
		case <-t.ctx.Done():
			return
		}
	}
}
