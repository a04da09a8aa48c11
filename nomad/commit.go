package nomad

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/errs"
)

// maxEntrySize is far above any real command, and small enough to replicate within raftTimeout.
const maxEntrySize = 16 << 20

// commit stamps the command, and returns once it is on a quorum's disks and
// applied here. The command's own refusal is returned as it is. ErrUnavailable
// means that nothing was written, and ErrUncertain that it may have been.
//
// Once the entry is proposed, the context no longer matters: Raft answers or gives up leadership.
func (s *Server) commit(ctx context.Context, cmd state.Command) (changes *state.Changes, err error) {
	err = s.inTerm(func(t *term) (err error) {
		changes, err = t.commit(ctx, cmd)
		return err
	})
	return changes, err
}

// commitIndex is commit for a caller that needs only the entry's index.
func (s *Server) commitIndex(ctx context.Context, cmd state.Command) (uint64, error) {
	changes, err := s.commit(ctx, cmd)
	if err != nil {
		return 0, err
	}
	return changes.Index, nil
}

// commit must be called within the term's work, so that Raft outlives it.
func (t *term) commit(ctx context.Context, cmd state.Command) (*state.Changes, error) {
	s := t.server
	entry, err := s.fsm.encode(t.now(), cmd)
	switch {
	case err != nil:
		return nil, s.nameOldServer(err)
	case len(entry) > maxEntrySize:
		return nil, errs.Errorf(errs.Invalid, "the change takes %d bytes; the limit is %d", len(entry), maxEntrySize)
	case !t.current():
		return nil, errNotLeader
	case ctx.Err() != nil:
		return nil, errs.Errorf(errs.Unavailable, "nothing was written: %v", context.Cause(ctx))
	}
	if err := s.store.CheckRoom(len(entry)); err != nil {
		return nil, err
	}
	began := time.Now()
	future, err := t.proposer.propose(entry)
	if err != nil {
		return nil, s.classifyRaftError(err)
	}
	s.metrics.commitTime.Observe(time.Since(began).Seconds())
	result := future.Response().(state.Result)
	return result.Changes, result.Err
}

func (s *Server) classifyRaftError(err error) error {
	switch {
	case err == nil:
		return nil
	case s.Err() != nil:
		return errs.Errorf(errs.Uncertain, "the write may not have been stored: %v", s.Err())
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return errNotLeader
	case errors.Is(err, raft.ErrEnqueueTimeout):
		return errs.Errorf(errs.Unavailable, "nothing was written, as the leader is overloaded")
	}
	return errs.Errorf(errs.Uncertain, "the write may or may not have been stored: %v", err)
}
