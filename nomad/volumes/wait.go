package volumes

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/pannier-io/pannier/nomad/internal/notify"
	"github.com/pannier-io/pannier/nomad/leader"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// outcomeWait is how long a request waits for the provider before it says that the work goes on.
	outcomeWait = time.Minute
	// briefWait is for what is about to happen anyway, such as the last steps of a release.
	briefWait = 3 * time.Second
)

// Result says what a request did.
type Result struct {
	// Volume is nil if it is gone.
	Volume *structs.Volume
	Index  uint64
	// Changes is empty if the request changed nothing.
	Changes  []string
	Warnings []string
	// Pending is true if the work waits for something other than the provider. A warning says for what.
	Pending bool
}

// outcomeWatch sees the state after each entry, with the last error that ended a
// step of one volume. The state alone would not do: a refusal leaves no trace in it.
type outcomeWatch struct {
	stop    func()
	changed chan struct{}
	deposed <-chan struct{}

	mu       sync.Mutex
	snap     *state.Snapshot
	refusals map[stepKey]error
}

type stepKey struct {
	step     structs.Step
	snapshot structs.SnapshotKey
}

// watchOutcome has to be called before the command whose outcome is wanted is committed.
func (s *Service) watchOutcome(key structs.VolumeKey) *outcomeWatch {
	f := &outcomeWatch{changed: make(chan struct{}, 1), refusals: map[stepKey]error{}}
	term, endWait := s.cluster.WhileLeading(context.Background())
	unsubscribe := s.cluster.Subscribe(func(c *state.Changes) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if c != nil && c.Outcome != nil && c.Outcome.Volume == key {
			f.refusals[stepKey{c.Outcome.Step, c.Outcome.Snapshot}] = refusal(c.Outcome.Step, c.Outcome.Failure)
		}
		// A state that is ahead of this entry could show the end of a step whose refusal is yet to be told.
		if snap := s.cluster.Snapshot(); c == nil || snap.Index() == c.Index {
			f.snap = snap
			notify.One(f.changed)
		}
	})
	f.deposed, f.stop = term.Done(), func() { unsubscribe(); endWait() }
	return f
}

// refusal returns the failure as an error if the plugin itself gave it, and otherwise nil.
func refusal(step structs.Step, f *structs.Failure) error {
	if f == nil || !f.Answered() {
		return nil
	}
	return fmt.Errorf("%s failed: %w", step, &f.Err)
}

func (f *outcomeWatch) refused(step structs.Step) error { return f.refusals[stepKey{step: step}] }

// condition says whether a request is over. It runs under the outcomeWatch's lock.
type condition func(*state.Snapshot) (over bool, err error)

// await returns the first state, from index on, that the condition finds final.
// At the limit it returns the latest, and false.
func (f *outcomeWatch) await(ctx context.Context, index uint64, limit time.Duration, check condition) (*state.Snapshot, bool, error) {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for expired := false; ; {
		snap, over, err := f.check(index, check)
		if over || err != nil || expired {
			return snap, over, err
		}
		select {
		case <-f.changed:
		case <-timer.C:
			expired = true
		case <-f.deposed:
			return nil, false, waitEnded(leader.ErrChanged)
		case <-ctx.Done():
			return nil, false, waitEnded(context.Cause(ctx))
		}
	}
}

func waitEnded(cause error) error {
	return errs.Errorf(errs.Uncertain, "the request was recorded and its work goes on, but the wait for it ended: %v", cause)
}

func (f *outcomeWatch) check(index uint64, check condition) (*state.Snapshot, bool, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.snap == nil || f.snap.Index() < index {
		return f.snap, false, nil
	}
	over, err := check(f.snap)
	return f.snap, over, err
}

// commitAndWait commits a wish about a volume and waits for the watcher to make it come true.
func (s *Service) commitAndWait(ctx context.Context, key structs.VolumeKey, cmd state.Command, check func(*outcomeWatch, *state.Snapshot) (bool, error)) (*state.Changes, Result, error) {
	f := s.watchOutcome(key)
	defer f.stop()
	changes, err := s.cluster.Commit(ctx, cmd)
	if err != nil {
		return nil, Result{}, err
	}
	snap, over, err := f.await(ctx, changes.Index, outcomeWait, func(snap *state.Snapshot) (bool, error) { return check(f, snap) })
	switch {
	case err != nil:
		return nil, Result{}, fmt.Errorf("volume %q: %w", key.ID, err)
	case !over:
		return nil, Result{}, s.errUnfinished(key)
	}
	return changes, Result{Volume: snap.Volume(key), Index: snap.Index()}, nil
}

func (s *Service) errUnfinished(key structs.VolumeKey) error {
	why := ""
	if e := s.Explain(s.cluster.Snapshot(), key); e != nil {
		why = " " + e.Summary
	}
	return errs.Errorf(errs.Uncertain, "volume %q: the provider has not finished after %v, and the work goes on.%s", key.ID, outcomeWait, why)
}

// awaitBriefly waits a moment for a condition that no command of the caller's brings about.
func (s *Service) awaitBriefly(ctx context.Context, done func(*state.Snapshot) bool) *state.Snapshot {
	ctx, cancel := context.WithTimeout(ctx, briefWait)
	defer cancel()
	for {
		watch := s.cluster.Snapshot().Watch()
		if done(watch.Snapshot) || watch.Wait(ctx) != nil {
			return s.cluster.Snapshot()
		}
	}
}
