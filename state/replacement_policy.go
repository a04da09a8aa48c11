package state

import (
	"fmt"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// createTries is how often the provider may refuse a new disk before the replacement fails.
const createTries = 5

// ReplacementStep is what a replacement does next. The leader commits it, the state checks it, and explanations word it.
type ReplacementStep struct {
	// To is the phase to enter now, or "" while it waits. Error says why that is an early end.
	To    structs.ReplacementPhase
	Error string
	// WaitsFor completes the sentence "It waits for …". Until is zero unless time alone ends that wait.
	WaitsFor string
	Until    time.Time
	// Outrun is true if a move waits for its user to choose.
	Outrun bool

	// action is what a move does if To is the phase that it is in. sender goes with startSender.
	action moveAction
	sender structs.CopierOrder
}

func waitFor(format string, args ...any) ReplacementStep {
	return ReplacementStep{WaitsFor: fmt.Sprintf(format, args...)}
}

func failWith(format string, args ...any) ReplacementStep {
	return ReplacementStep{To: structs.ReplaceFailed, Error: fmt.Sprintf(format, args...)}
}

// NextStep is the whole policy of a replacement that has not ended.
func (s *Snapshot) NextStep(r *structs.Replacement, now time.Time) ReplacementStep {
	if step, lost := s.lostPart(r); lost {
		return step
	}
	if r.Kind == structs.ReplaceMove {
		return s.nextMoveStep(r, now)
	}
	switch r.Phase {
	case structs.ReplaceCreating:
		if step, waits := s.awaitCreation(r); waits {
			return step
		}
		if r.Repository != "" {
			return ReplacementStep{To: structs.ReplaceFilling}
		}
	case structs.ReplaceFilling:
		if step, waits := s.awaitFilling(r); waits {
			return step
		}
	}
	if r.Kind == structs.ReplaceVerify {
		return ReplacementStep{To: structs.ReplaceDone}
	}
	// Nobody is stopped while anything else could hold up the swap.
	if step, waits := s.awaitFresh(r, now); waits {
		return step
	}
	if r.Phase == structs.ReplaceCreating || r.Phase == structs.ReplaceFilling {
		return ReplacementStep{To: structs.ReplaceStopping}
	}
	return s.awaitSwap(r, now)
}

// awaitSwap is the step of a replacement whose new disks are full and released.
func (s *Snapshot) awaitSwap(r *structs.Replacement, now time.Time) ReplacementStep {
	if step, waits := s.awaitUsers(r); waits {
		return step
	}
	for _, part := range r.Parts {
		if step, waits := s.awaitCall(r.Volume(part.Target), now); waits && r.Phase == structs.ReplaceStopping {
			return ReplacementStep{To: structs.ReplaceSwapping}
		} else if waits {
			return step
		}
	}
	return ReplacementStep{To: structs.ReplaceDone}
}

// AwaitsSwap reports whether no controller call may be started for the volume, which may be nil, until its swap.
func (s *Snapshot) AwaitsSwap(v *structs.Volume) bool {
	return v.Swapped().Closed && s.ReplacementOf(v).Phase == structs.ReplaceSwapping
}

func (s *Snapshot) lostPart(r *structs.Replacement) (ReplacementStep, bool) {
	for _, part := range r.Parts {
		for _, id := range []string{part.Target, part.Fresh} {
			if v := s.partOf(r, id); id != "" && (v == nil || v.Deletion != nil) {
				return failWith("volume %q was deleted or deregistered", id), true
			}
		}
	}
	return ReplacementStep{}, false
}

// awaitCreation looks at every disk, so that one that is slow does not hide another's failure.
func (s *Snapshot) awaitCreation(r *structs.Replacement) (step ReplacementStep, waits bool) {
	for _, part := range r.Parts {
		v := s.Volume(r.Volume(part.Fresh))
		if v.Creation == nil {
			switch {
			case v.SourceIgnored:
				return failWith("plugin %q did not confirm that it filled the new disk for %q from its snapshot", v.Plugin, part.Source), true
			case v.Capacity > 0 && v.Capacity < v.Spec.CapacityMin:
				return failWith("plugin %q made a disk of %d bytes for %q, which needs %d", v.Plugin, v.Capacity, part.Source, v.Spec.CapacityMin), true
			}
			continue
		}
		switch f := v.Creation.Progress.Failure; {
		case f == nil:
			step = waitFor("plugin %q to make volume %q", v.Plugin, part.Fresh)
		case f.Err.Class == errs.Infeasible || f.Answered() && f.Attempts >= createTries:
			return failWith("plugin %q did not make the new disk for %q: %s", v.Plugin, part.Source, f.Err.Message), true
		default:
			step = waitFor("plugin %q to make volume %q; the last try failed: %s", v.Plugin, part.Fresh, f.Err.Message)
		}
		waits = true
	}
	return step, waits
}

// awaitFresh waits until the new disks are unmounted, which syncs them, and detached.
func (s *Snapshot) awaitFresh(r *structs.Replacement, now time.Time) (ReplacementStep, bool) {
	for _, part := range r.Parts {
		if s.CheckUnused(r.Volume(part.Fresh)) != nil {
			return waitFor("the new disk to be released, which is volume %q", part.Fresh), true
		}
		if step, waits := s.awaitCall(r.Volume(part.Fresh), now); waits {
			return step, true
		}
	}
	return ReplacementStep{}, false
}

// awaitUsers waits for the tasks to stop and their mounts to go. A node that is down, or cannot unmount, keeps only the old disk.
func (s *Snapshot) awaitUsers(r *structs.Replacement) (ReplacementStep, bool) {
	for _, part := range r.Parts {
		for claim := range s.Claims(r.Volume(part.Target)) {
			node := s.Node(claim.Node)
			silent := node == nil || node.Status == structs.NodeDown
			stuck := claim.TasksExited && claim.Failure != nil
			if claim.State == structs.ClaimTaken || claim.MayBeMounted() && !silent && !stuck {
				return waitFor("volume %q to be given up by %s", part.Target, claim.Describe()), true
			}
		}
	}
	return ReplacementStep{}, false
}

// awaitCall waits for a controller call that may be running, on a lost node too. Nodes keep a volume's calls in order by its ID, which the swap changes.
func (s *Snapshot) awaitCall(k structs.VolumeKey, now time.Time) (ReplacementStep, bool) {
	open := s.overtaken(k, now)
	if intent := s.Intent(k); intent != nil && now.Before(intent.Deadline) {
		open = s.openCall(intent)
	}
	if open == nil {
		return ReplacementStep{}, false
	}
	step := waitFor("the answer to the %s call for volume %q, until %s at most", open.Step, k.ID, open.Deadline.UTC().Format("15:04:05 MST"))
	step.Until = open.Deadline
	return step, true
}
