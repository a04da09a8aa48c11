package volumes

import (
	"cmp"
	"context"
	"fmt"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Delete deletes an unused volume at its provider, and waits for that.
func (s *Service) Delete(ctx context.Context, cmd state.DeleteVolume) (Result, error) {
	key := cmd.Volume
	snap := s.awaitRelease(ctx, key)
	v, err := checkDelete(snap, cmd)
	if err != nil {
		return Result{}, err
	}
	if err := snap.CheckUnused(key); err != nil {
		return Result{}, err
	}
	if v.MayExist() {
		if err := cmp.Or(needController(snap, v.Plugin), snap.NeedSecrets(structs.Overlay(v.DeletionSecrets(), cmd.Secrets), nil)); err != nil {
			return Result{}, err
		}
	}
	_, result, err := s.commitAndWait(ctx, key, &cmd, func(f *outcomeWatch, snap *state.Snapshot) (bool, error) {
		now := snap.Volume(key)
		if now == nil || now.CreateIndex != v.CreateIndex {
			return true, nil
		}
		if err := cmp.Or(f.refused(structs.StepDelete), f.refused(structs.StepCreate), createStillUnanswered(v, now)); err != nil || now.Deletion != nil {
			return false, err
		}
		return true, errs.Errorf(errs.Conflict, "its deletion was taken back")
	})
	result.Changes = []string{"deleted"}
	return result, err
}

// createTries is how often a delete waits for an unanswered create to be repeated.
const createTries = 3

// createStillUnanswered ends the wait of a delete whose provider keeps saying neither yes nor no to the create. Some do so for ever.
func createStillUnanswered(before, now *structs.Volume) error {
	if now.Creation == nil || now.Creation.Progress.Tries() < before.Creation.Progress.Tries()+createTries {
		return nil
	}
	return errs.Errorf(errs.Uncertain, "it is marked for deletion, but the provider will not say whether it made a disk named %q (%s). "+
		"It is deleted once that is known; `volume explain` says how to give up on it", now.DiskName(), now.Creation.Progress.Failure.Err.Message)
}

func checkDelete(snap *state.Snapshot, cmd state.DeleteVolume) (*structs.Volume, error) {
	v, err := cmd.Target(snap)
	if err != nil {
		return nil, err
	}
	return v, cmp.Or(cmd.Secrets.Validate(), snap.Plugin(v.Plugin).AllowsDelete(v))
}

// awaitRelease gives a volume whose users have all been stopped a moment to come free.
func (s *Service) awaitRelease(ctx context.Context, key structs.VolumeKey) *state.Snapshot {
	return s.awaitBriefly(ctx, func(snap *state.Snapshot) bool {
		for claim := range snap.Claims(key) {
			if alloc := snap.Alloc(claim.Alloc); claim.State <= structs.ClaimTaken && alloc != nil {
				if job := snap.Job(alloc.JobKey()); job != nil && !job.Stop {
					return true
				}
			}
		}
		return snap.CheckUnused(key) == nil
	})
}

// DeleteWhenUnused marks a volume to be deleted after its last release.
func (s *Service) DeleteWhenUnused(ctx context.Context, cmd state.DeleteVolume) (Result, error) {
	key := cmd.Volume
	cmd.Deferred = true
	if !s.settings.DeferredDelete {
		return Result{}, errs.Errorf(errs.Conflict, "volume %q cannot be marked: the servers have storage.deferred_delete turned off", key.ID)
	}
	if _, err := checkDelete(s.cluster.Snapshot(), cmd); err != nil {
		return Result{}, err
	}
	changes, err := s.cluster.Commit(ctx, &cmd)
	if err != nil {
		return Result{}, err
	}
	snap := s.awaitBriefly(ctx, func(snap *state.Snapshot) bool { return snap.Volume(key) == nil || snap.CheckUnused(key) != nil })
	result := Result{Volume: snap.Volume(key), Index: changes.Index, Changes: []string{"deleted"}}
	if result.Volume == nil {
		return result, nil
	}
	result.Changes, result.Pending = []string{"marked"}, true
	for _, change := range changes.Allocs {
		result.Warnings = append(result.Warnings, fmt.Sprintf("Allocation %s was waiting for it, and is stopped.", change.Row().ID.Short()))
	}
	return s.withWaits(result), nil
}

// Keep takes back the mark of DeleteVolumeWhenUnused.
func (s *Service) Keep(ctx context.Context, key structs.VolumeKey) (Result, error) {
	changes, err := s.cluster.Commit(ctx, &state.KeepVolume{Volume: key})
	if err != nil {
		return Result{}, err
	}
	result := Result{Volume: s.cluster.Snapshot().Volume(key), Index: changes.Index}
	if len(changes.Volumes) > 0 {
		result.Changes = []string{"unmarked"}
	}
	return result, nil
}

// Deregister forgets an unused volume and leaves its disk. With force it
// abandons what only the provider could finish, but never a task that may be running.
func (s *Service) Deregister(ctx context.Context, key structs.VolumeKey, force bool) (Result, error) {
	s.awaitRelease(ctx, key)
	changes, err := s.cluster.Commit(ctx, &state.DeregisterVolume{Volume: key, Force: force})
	if err != nil {
		return Result{}, err
	}
	return Result{Index: changes.Index, Changes: []string{"deregistered"}, Warnings: abandoned(changes)}, nil
}

// abandoned lists what a forced command left behind at the provider.
func abandoned(c *state.Changes) (warnings []string) {
	for _, change := range c.Attachments {
		if a := change.Before; change.After == nil && a.Published {
			warnings = append(warnings, fmt.Sprintf("Abandoned: disk %q may still be attached to %q (node %s, %s).", a.ExternalID, a.ExternalNodeID, a.Node.Short(), a.NodeName))
		}
	}
	for _, change := range c.Claims {
		if claim := change.Before; change.After == nil && claim.MayBeMounted() {
			warnings = append(warnings, fmt.Sprintf("Abandoned: it may still be mounted on node %s (%s).", claim.Node.Short(), claim.NodeName))
		}
	}
	for _, change := range c.Volumes {
		if v := change.Before; change.After == nil && v.Creation != nil && v.MayExist() {
			warnings = append(warnings, fmt.Sprintf("Abandoned: the provider may have made a disk named %q.", v.DiskName()))
		}
	}
	for _, change := range c.Snapshots {
		warnings = append(warnings, fmt.Sprintf("Abandoned: the provider may have a snapshot named %q.", change.Before.Key.Name))
	}
	return warnings
}
