package backups

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Lead runs the schedules, and a worker for each unfinished backup, for the term.
func (s *Service) Lead(term leader.Term) {
	term.Go(func() { s.runSchedules(term) })
	term.Go(func() { s.runWorkers(term) })
}

// backOff waits after an error, and returns the failure to give it the next time. Losing one race with another entry is normal.
func (s *Service) backOff(ctx context.Context, last *structs.Failure, err error) *structs.Failure {
	if err == nil || ctx.Err() != nil {
		return nil
	}
	f := structs.Failed(last, err, s.cluster.Now(), rand.Float64())
	if f.Attempts > 1 || f.Err.Class != errs.Stale {
		s.logger.Debug("a step of a backup is tried again", "error", err)
		select {
		case <-ctx.Done():
		case <-time.After(f.NextTry.Sub(s.cluster.Now())):
		}
	}
	return f
}

func (s *Service) runSchedules(term leader.Term) {
	ctx := term.Context()
	failure := s.backOff(ctx, nil, commitAll(term, Astray(term.Snapshot(), term.Now())))
	for ctx.Err() == nil {
		watch := term.Snapshot().Watch()
		due, wake := Due(watch.Snapshot, term.Now(), uuid.NewString)
		if len(due) == 0 {
			leader.Await(ctx, watch, term.Now(), wake)
		}
		failure = s.backOff(ctx, failure, commitAll(term, due))
	}
}

// commitAll goes on past an error, so that no schedule holds up another.
func commitAll(term leader.Term, commands []state.Command) (last error) {
	for _, command := range commands {
		if _, err := term.Commit(term.Context(), command); err != nil {
			last = err
		}
	}
	return last
}

// runWorkers also ends the workers, so that a backup that has work again never finds its own on the way out.
func (s *Service) runWorkers(term leader.Term) {
	ctx := term.Context()
	var running sync.WaitGroup
	defer running.Wait()
	workers := map[structs.BackupKey]context.CancelFunc{}
	for ctx.Err() == nil {
		watch, wanted := term.Snapshot().Watch(), map[structs.BackupKey]context.CancelFunc{}
		for b := range watch.UnfinishedBackups() {
			if wanted[b.Key] = workers[b.Key]; wanted[b.Key] == nil {
				work, cancel := context.WithCancel(ctx)
				wanted[b.Key] = cancel
				running.Go(func() { s.work(work, term, b.Key) })
			}
			delete(workers, b.Key)
		}
		for _, cancel := range workers {
			cancel()
		}
		workers = wanted
		_ = watch.Wait(ctx) // the loop sees the end of the term
	}
}

func (s *Service) work(ctx context.Context, term leader.Term, key structs.BackupKey) {
	var failure *structs.Failure
	for ctx.Err() == nil {
		watch := term.Snapshot().Watch()
		b := watch.Backup(key)
		var step state.BackupStep
		if b != nil {
			step = watch.NextBackupStep(b, term.Now())
		}
		var command state.Command
		if calls := Calls(watch.Snapshot, b, step); len(calls) > 0 {
			if answers := s.callWhileDue(ctx, watch, step, calls); answers != nil {
				command = Outcome(b, step, answers)
			}
		} else if step.Due() {
			command = &state.AdvanceBackup{Backup: key}
		} else {
			leader.Await(ctx, watch, term.Now(), step.Until)
		}
		if command != nil {
			_, err := term.Commit(ctx, command)
			failure = s.backOff(ctx, failure, err)
		}
	}
}

// callWhileDue makes the calls at once, and repeats each until it is answered. It returns nil if the step may no longer
// be due by then. A node goes on with a call whose caller has gone, so the next one takes it up.
func (s *Service) callWhileDue(ctx context.Context, watch *state.Watch, step state.BackupStep, calls []Call) (answers []Answer) {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	running.Go(func() {
		leader.Await(ctx, watch, s.cluster.Now(), step.Until)
		cancel()
	})
	answered := make(chan Answer, len(calls))
	for _, call := range calls {
		running.Go(func() {
			for failure := (*structs.Failure)(nil); ctx.Err() == nil; {
				if answer, settled := call.Make(ctx, s.nodes); settled {
					answered <- answer
					return
				}
				failure = s.backOff(ctx, failure, errs.Errorf(errs.Unavailable, "node %s has not answered", call.Node.Short()))
			}
		})
	}
	for len(answers) < len(calls) {
		select {
		case <-ctx.Done():
			return nil
		case answer := <-answered:
			if answers = append(answers, answer); answer.Failure != "" && len(step.Pause) > 0 {
				return answers // the others must not stay frozen for nothing
			}
		}
	}
	return answers
}
