package statebackups

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/pannier-io/pannier/internal/statebackup"
	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// stepTimeout keeps a repository that has fallen silent from holding up every later backup.
	stepTimeout = 30 * time.Minute
	commitRetry = time.Second
)

// Lead runs the schedule for the term.
func (s *Service) Lead(term leader.Term) {
	term.Go(func() { s.runSchedule(term) })
	select {
	case <-s.terms:
	default:
	}
	s.terms <- term
}

func (s *Service) runSchedule(term leader.Term) {
	for term.Context().Err() == nil {
		watch := term.Snapshot().Watch()
		if c, wake := due(watch.StateBackups(), term.Now(), uuid.NewString); c != nil {
			s.commit(term, c)
		} else {
			leader.Await(term.Context(), watch, term.Now(), wake)
		}
	}
}

// commit leaves it to the caller's loop to try again.
func (s *Service) commit(term leader.Term, c state.Command) {
	ctx := term.Context()
	if _, err := term.Commit(ctx, c); err != nil && errs.ClassOf(err) != errs.Stale {
		s.config.Logger.Debug("a step is tried again", "error", err)
		select {
		case <-ctx.Done():
		case <-time.After(commitRetry):
		}
	}
}

// Run does all that touches the repository, until the context ends. It is no part of a term's work, as a mount that hangs must not hold up the next term.
func (s *Service) Run(ctx context.Context) {
	for {
		select {
		case term := <-s.terms:
			s.work(term)
		case <-ctx.Done():
			return
		}
	}
}

func (s *Service) work(term leader.Term) {
	for term.Context().Err() == nil {
		watch := term.Snapshot().Watch()
		switch row := watch.StateBackups(); {
		case row != nil && row.Schedule.Review:
			s.retain(term, row)
		case row.Running() != nil:
			s.take(term, row)
		default:
			_ = watch.Wait(term.Context()) // the loop sees the end of the term
		}
	}
}

func (s *Service) take(term leader.Term, row *structs.StateBackups) {
	outcome := &state.EndStateBackup{ID: row.Running().ID}
	failure, ended := s.inRepository(term, row, func(ctx context.Context, r *statebackup.Repository) (err error) {
		if outcome.At, err = s.write(ctx, term, r, row.Running()); err == nil {
			// Only what can be read back may take the place of an older backup.
			_, outcome.Bytes, err = r.Read(ctx, outcome.ID)
		}
		return err
	})
	if !ended {
		return
	}
	if outcome.Failure = failure; failure != "" {
		outcome.At = time.Time{}
		s.config.Logger.Error("the cluster's state could not be backed up", "backup", outcome.ID, "error", failure)
	}
	s.commit(term, outcome)
}

// write returns the backup's instant. An earlier leader may have written it, and been lost before it could say so.
func (s *Service) write(ctx context.Context, term leader.Term, r *statebackup.Repository, run *structs.StateBackup) (time.Time, error) {
	held, err := r.List(ctx)
	if err != nil {
		return time.Time{}, err
	}
	if i := slices.IndexFunc(held, func(b statebackup.Backup) bool { return b.ID == run.ID }); i >= 0 {
		return held[i].At, nil
	}
	snap := term.Snapshot()
	b := statebackup.Backup{ID: run.ID, At: term.Now(), Cluster: snap.ClusterID(), Epoch: snap.Epoch(), Server: s.config.Name, Scheduled: run.Scheduled}
	contents, err := s.config.Collect(ctx, term)
	if err != nil {
		return time.Time{}, err
	}
	return b.At, r.Write(ctx, b, contents)
}

func (s *Service) retain(term leader.Term, row *structs.StateBackups) {
	outcome := &state.EndStateRetention{}
	failure, ended := s.inRepository(term, row, func(ctx context.Context, r *statebackup.Repository) error {
		held, err := r.List(ctx)
		if err == nil {
			err = term.Verify(ctx)
		}
		snap := term.Snapshot()
		if err != nil || !sameRepository(snap.StateBackups(), row) {
			return err
		}
		// After a failure there may be room to free, even with nothing left to forget.
		if ids := expired(snap, held); len(ids) > 0 || row.RetentionError != "" {
			if err = r.Forget(ctx, ids); err == nil {
				outcome.Cleared = slices.DeleteFunc(ids, func(id string) bool { return !slices.Contains(row.Leftovers, id) })
			}
		}
		return err
	})
	if !ended {
		return
	}
	if outcome.Failure = failure; failure != "" {
		s.config.Logger.Warn("old backups of the cluster's state could not be removed", "error", failure)
	}
	s.commit(term, outcome)
}

func sameRepository(now, was *structs.StateBackups) bool {
	return now != nil && now.Repository.ID == was.Repository.ID && now.Schedule.CreatedAt.Equal(was.Schedule.CreatedAt)
}

// inRepository does one step. It has not ended if the term did, or if the operator gave the repository up meanwhile.
func (s *Service) inRepository(term leader.Term, row *structs.StateBackups, step func(context.Context, *statebackup.Repository) error) (failure string, ended bool) {
	wanted, giveUp := context.WithCancel(term.Context())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer giveUp()
	watching.Go(func() {
		defer giveUp()
		for watch := term.Snapshot().Watch(); wanted.Err() == nil && sameRepository(watch.StateBackups(), row); watch = term.Snapshot().Watch() {
			_ = watch.Wait(wanted) // the loop sees its end
		}
	})
	ctx, cancel := context.WithTimeoutCause(wanted, stepTimeout, errs.Failed(errs.ReasonRepositoryUnreachable, "restic was not done after %s", stepTimeout))
	defer cancel()
	r, err := s.open(ctx, &row.Repository)
	if err == nil {
		defer r.Close()
		err = step(ctx, r)
	}
	if err != nil {
		failure = errs.Shorten(fmt.Sprintf("server %s: %v", s.config.Name, err), errs.MaxMessage)
	}
	return failure, wanted.Err() == nil
}

func (s *Service) open(ctx context.Context, sealed *structs.Repository) (*statebackup.Repository, error) {
	if err := s.cluster.Snapshot().NeedRepositorySecrets(sealed); err != nil {
		return nil, err
	}
	config, err := keyring.Open(s.config.Keys, sealed)
	if err != nil {
		return nil, err
	}
	r, err := statebackup.Open(ctx, config, false)
	if alone := s.CheckFolder(config); alone != nil && errs.ReasonOf(err) == errs.ReasonRepositoryMissing {
		return nil, alone
	}
	return r, err
}
