package volumes

import (
	"context"
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

// Expand grows a volume, and waits for as much of that as can be done now.
func (s *Service) Expand(ctx context.Context, key structs.VolumeKey, size int64) (Result, error) {
	return s.changeVolume(ctx, key, &state.ExpandVolume{Volume: key, Size: size},
		func(v *structs.Volume) (*structs.Volume, error) { return v.Resize(size, s.cluster.Now()) },
		"size: "+structs.FormatSize(size), structs.StepExpand, structs.StepNodeExpand)
}

// Modify changes a volume's mutable parameters, and waits for that. The empty target withdraws an earlier one.
func (s *Service) Modify(ctx context.Context, key structs.VolumeKey, target structs.ModifyTarget, caller structs.Caller) (Result, error) {
	change := "target: " + target.String()
	if target.String() == "" {
		change = "target withdrawn"
	}
	cmd := &state.ModifyVolume{Volume: key, Target: target, Caller: caller}
	return s.changeVolume(ctx, key, cmd,
		func(v *structs.Volume) (*structs.Volume, error) {
			return cmd.Retargeted(s.cluster.Snapshot(), v, s.cluster.Now())
		},
		change, structs.StepModify)
}

// changeVolume tries the transition first, so that a request that the plugin cannot meet writes nothing.
func (s *Service) changeVolume(ctx context.Context, key structs.VolumeKey, cmd state.Command,
	transition func(*structs.Volume) (*structs.Volume, error), change string, steps ...structs.Step,
) (Result, error) {
	snap := s.cluster.Snapshot()
	before, err := snap.NeedVolume(key)
	if err != nil {
		return Result{}, err
	}
	after, err := transition(before)
	if err != nil {
		return Result{}, err
	}
	if err := checkPlugin(snap, before, after); err != nil {
		return Result{}, err
	}
	changes, result, err := s.commitAndWait(ctx, key, cmd, func(_ *outcomeWatch, snap *state.Snapshot) (bool, error) {
		return s.changeDone(snap, key, steps...)
	})
	if err != nil {
		return result, err
	}
	if len(changes.Volumes) > 0 {
		result.Changes = []string{change}
	}
	return s.withWaits(result), nil
}

// changeDone finds a request over once each of its steps is done, refused, or held by something other than the provider.
func (s *Service) changeDone(snap *state.Snapshot, key structs.VolumeKey, own ...structs.Step) (bool, error) {
	v, err := snap.NeedVolume(key)
	if err != nil || !v.Unfinished() {
		return true, err
	}
	over := true
	for _, step := range s.Steps(snap, key) {
		if !slices.Contains(own, step.Step) {
			continue
		}
		switch err := refusal(step.Step, step.Failure); {
		case err == nil || step.InFlight:
		case step.Failure.Lasting():
			return true, err
		case !step.Failure.NextTry.IsZero():
			return true, fmt.Errorf("%w (it is tried again at %s)", err, step.Failure.NextTry.UTC().Format("15:04:05 MST"))
		}
		over = over && step.Deferred
	}
	return over, nil
}

// withWaits adds a warning for each change that has to wait.
func (s *Service) withWaits(result Result) Result {
	if !result.Volume.Unfinished() {
		return result
	}
	for _, step := range s.Steps(s.cluster.Snapshot(), result.Volume.Key()) {
		if step.Deferred {
			result.Pending = true
			result.Warnings = append(result.Warnings, fmt.Sprintf("Step %s waits for %s.", step.Step, step.WaitsFor))
		}
	}
	return result
}
