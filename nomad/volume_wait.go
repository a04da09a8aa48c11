package nomad

import (
	"context"
	"fmt"
	"sync"
	"time"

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

// VolumeResult says what a request did.
type VolumeResult struct {
	// Volume is nil if it is gone.
	Volume *structs.Volume
	Index  uint64
	// Changes is empty if the request changed nothing.
	Changes  []string
	Warnings []string
	// Pending is true if the work waits for something other than the provider. A warning says for what.
	Pending bool
}

// follower sees the state after each entry, with the last error that ended a
// step of one volume. The state alone would not do: a refusal leaves no trace in it.
type follower struct {
	stop    func()
	changed chan struct{}
	deposed <-chan struct{}

	mu       sync.Mutex
	snap     *state.Snapshot
	refusals map[subject]error
}

type subject struct {
	step     structs.Step
	snapshot structs.SnapshotKey
}

// follow has to be called before the command whose outcome is wanted is committed.
func (s *Server) follow(key structs.VolumeKey) *follower {
	f := &follower{changed: make(chan struct{}, 1), refusals: map[subject]error{}}
	if t := s.term.Load(); t != nil {
		f.deposed = t.ctx.Done()
	}
	f.stop = s.Subscribe(func(c *state.Changes) {
		f.mu.Lock()
		defer f.mu.Unlock()
		if c != nil && c.Outcome != nil && c.Outcome.Volume == key {
			f.refusals[subject{c.Outcome.Step, c.Outcome.Snapshot}] = refusal(c.Outcome.Step, c.Outcome.Failure)
		}
		// A state that is ahead of this entry could show the end of a step whose refusal is yet to be told.
		if snap := s.State().Snapshot(); c == nil || snap.Index() == c.Index {
			f.snap = snap
			nudge(f.changed)
		}
	})
	return f
}

// refusal returns the failure as an error if the plugin itself gave it, and otherwise nil.
func refusal(step structs.Step, f *structs.Failure) error {
	if f == nil || !f.Answered() {
		return nil
	}
	return fmt.Errorf("%s failed: %w", step, &f.Err)
}

func (f *follower) refused(step structs.Step) error { return f.refusals[subject{step: step}] }

// verdict says whether a request is over. It runs under the follower's lock.
type verdict func(*state.Snapshot) (over bool, err error)

// await returns the first state, from index on, that the verdict finds final.
// At the limit it returns the latest, and false.
func (f *follower) await(ctx context.Context, index uint64, limit time.Duration, judge verdict) (*state.Snapshot, bool, error) {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for expired := false; ; {
		snap, over, err := f.judge(index, judge)
		if over || err != nil || expired {
			return snap, over, err
		}
		select {
		case <-f.changed:
		case <-timer.C:
			expired = true
		case <-f.deposed:
			return nil, false, waitEnded(errLeaderChanged)
		case <-ctx.Done():
			return nil, false, waitEnded(context.Cause(ctx))
		}
	}
}

func waitEnded(cause error) error {
	return errs.Errorf(errs.Uncertain, "the request was recorded and its work goes on, but the wait for it ended: %v", cause)
}

func (f *follower) judge(index uint64, judge verdict) (*state.Snapshot, bool, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.snap == nil || f.snap.Index() < index {
		return f.snap, false, nil
	}
	over, err := judge(f.snap)
	return f.snap, over, err
}

// carryOut commits a wish about a volume and waits for the watcher to make it come true.
func (s *Server) carryOut(ctx context.Context, key structs.VolumeKey, cmd state.Command, judge func(*follower, *state.Snapshot) (bool, error)) (*state.Changes, VolumeResult, error) {
	f := s.follow(key)
	defer f.stop()
	changes, err := s.commit(ctx, cmd)
	if err != nil {
		return nil, VolumeResult{}, err
	}
	snap, over, err := f.await(ctx, changes.Index, outcomeWait, func(snap *state.Snapshot) (bool, error) { return judge(f, snap) })
	switch {
	case err != nil:
		return nil, VolumeResult{}, fmt.Errorf("volume %q: %w", key.ID, err)
	case !over:
		return nil, VolumeResult{}, s.goesOn(key)
	}
	return changes, VolumeResult{Volume: snap.Volume(key), Index: snap.Index()}, nil
}

func (s *Server) goesOn(key structs.VolumeKey) error {
	why := ""
	if e := s.ExplainVolume(s.State().Snapshot(), key); e != nil {
		why = " " + e.Summary
	}
	return errs.Errorf(errs.Uncertain, "volume %q: the provider has not finished after %v, and the work goes on.%s", key.ID, outcomeWait, why)
}

// awaitBriefly waits a moment for a condition that no command of the caller's brings about.
func (s *Server) awaitBriefly(ctx context.Context, done func(*state.Snapshot) bool) *state.Snapshot {
	ctx, cancel := context.WithTimeout(ctx, briefWait)
	defer cancel()
	for {
		watch := s.State().Snapshot().Watch()
		if done(watch.Snapshot) || watch.Wait(ctx) != nil {
			return s.State().Snapshot()
		}
	}
}
