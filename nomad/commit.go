package nomad

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/errs"
)

// maxEntrySize is far above any real command, and small enough to replicate within raftTimeout.
const maxEntrySize = 16 << 20

// Commit no longer heeds the context once the entry is proposed: Raft answers or gives up leadership.
func (t *term) Commit(ctx context.Context, cmd state.Command) (changes *state.Changes, err error) {
	err = t.Do(func() (err error) {
		return t.server.Keys.WithSealed(ctx, cmd, func(sealed state.Command) (err error) {
			changes, err = t.commit(ctx, sealed)
			return err
		})
	})
	return changes, err
}

// commit must be called within the term's work, so that Raft outlives it.
func (t *term) commit(ctx context.Context, cmd state.Command) (*state.Changes, error) {
	s := t.server
	entry, err := s.fsm.encode(t.Now(), cmd)
	switch {
	case err != nil:
		return nil, s.Members.NameOldServer(err)
	case len(entry) > maxEntrySize:
		return nil, errs.Errorf(errs.Invalid, "the change takes %d bytes; the limit is %d", len(entry), maxEntrySize)
	case !t.Current():
		return nil, leader.ErrNotLeader
	case ctx.Err() != nil:
		return nil, errs.Errorf(errs.Unavailable, "nothing was written: %v", context.Cause(ctx))
	}
	if err := s.store.CheckRoom(len(entry)); err != nil {
		return nil, err
	}
	if leader.IsRequest(ctx) {
		if err := s.try(entry); err != nil {
			return nil, err
		}
	}
	leader.NoteProposal(ctx)
	began := time.Now()
	future, err := t.proposer.propose(entry)
	if err != nil {
		return nil, s.classifyRaftError(err)
	}
	s.metrics.commitTime.Observe(time.Since(began).Seconds())
	result := future.Response().(state.Result)
	return result.Changes, result.Err
}

// try returns the refusal that the entry would get now. One that passes may still be refused in the log, behind another.
func (s *Server) try(entry []byte) error {
	now, cmd, err := s.fsm.decode(&raft.Log{Data: entry})
	if err != nil {
		return err
	}
	err = s.fsm.state.Try(now, cmd)
	if _, fatal := errors.AsType[*state.ApplyError](err); fatal {
		s.logger.Error("a request's command cannot be applied, and was not written", "error", err)
		return errs.Errorf(errs.Internal, "nothing was written, as the request met a bug, which is in the leader's log")
	}
	return err
}

func (s *Server) classifyRaftError(err error) error {
	switch {
	case err == nil:
		return nil
	case s.Err() != nil:
		return errs.Errorf(errs.Uncertain, "the write may not have been stored: %v", s.Err())
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		return leader.ErrNotLeader
	case errors.Is(err, raft.ErrEnqueueTimeout):
		return errs.Errorf(errs.Unavailable, "nothing was written, as the leader is overloaded")
	}
	return errs.Errorf(errs.Uncertain, "the write may or may not have been stored: %v", err)
}
