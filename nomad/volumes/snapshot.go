package volumes

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// snapshotRetryLimit is how long the provider may refuse a snapshot before its caller hears of that.
const snapshotRetryLimit = 30 * time.Second

// CreateSnapshot takes a snapshot of a volume. It returns once that is ready, or soon
// after the cut if the provider needs longer. A repeat of the request follows the same snapshot.
func (s *Service) CreateSnapshot(ctx context.Context, request state.CreateSnapshot) (*structs.Snapshot, error) {
	snap, key := s.cluster.Snapshot(), request.Volume
	v, err := request.Source(snap)
	if err != nil {
		return nil, err
	}
	lost := snap.NeedSecrets(structs.Overlay(v.Settings().Secrets, request.Secrets), nil)
	if err := cmp.Or(snap.Plugin(v.Plugin).AllowsSnapshots(), needController(snap, v.Plugin), lost); err != nil {
		return nil, err
	}
	f := s.watchOutcome(key)
	defer f.stop()
	changes, err := s.cluster.Commit(ctx, &request)
	if err != nil {
		return nil, err
	}
	id := structs.SnapshotKey{Plugin: v.Plugin, Name: request.Name}
	reached := func(enough func(*structs.Snapshot) bool) condition {
		return func(snap *state.Snapshot) (bool, error) {
			snapshot := snap.VolumeSnapshot(id)
			if err := snapshotFailure(snapshot, f.refusals[stepKey{structs.StepSnapshot, id}], snap.RestoredAt(), s.cluster.Now()); err != nil {
				return true, fmt.Errorf("snapshot %q of volume %q: %w", id.Name, key.ID, err)
			}
			return enough(snapshot), nil
		}
	}
	_, cut, err := f.await(ctx, changes.Index, outcomeWait, reached(func(s *structs.Snapshot) bool { return s.Provider.ExternalID != "" }))
	if err != nil || !cut {
		return nil, cmp.Or(err, s.errUnfinished(key))
	}
	snap, ready, err := f.await(ctx, changes.Index, briefWait, reached(func(s *structs.Snapshot) bool { return s.Phase == structs.SnapshotReady }))
	if err != nil {
		return nil, err
	}
	snapshot := snap.VolumeSnapshot(id)
	if ready && snapshot.ToldAt.IsZero() && request.Request == "" && snap.Format() > 1 {
		// This records that the polling is over, so that the next request under the name is known for a new one.
		_, err = s.cluster.Commit(ctx, &request)
	}
	return snapshot, err
}

// snapshotFailure returns why a caller should no longer wait for the snapshot, which is nil if its record has gone.
func snapshotFailure(snapshot *structs.Snapshot, refused error, restoredAt, now time.Time) error {
	switch {
	case snapshot == nil || snapshot.Phase == structs.SnapshotDeleting:
		return cmp.Or(refused, errs.Errorf(errs.Conflict, "it was deleted before it was ready"))
	case snapshot.Predates(restoredAt):
		return errs.Errorf(errs.Conflict, "the provider has had one of that name since %s, which the restored backup did not know of: choose another name, or delete that one first",
			snapshot.Provider.CreatedAt.UTC().Format(time.DateTime+" MST"))
	case refused == nil || snapshot.Progress.Failure == nil:
		return nil
	case errs.ClassOf(refused) == errs.Infeasible || now.Sub(snapshot.Progress.Failure.Since) > snapshotRetryLimit:
		return fmt.Errorf("%w (it stays on record and is tried again, until it is deleted)", refused)
	}
	return nil
}

// DeleteSnapshot deletes a snapshot, named as Pannier or as the provider knows it, and waits for that.
func (s *Service) DeleteSnapshot(ctx context.Context, request state.DeleteSnapshot) (Result, error) {
	snap, plugin, nameOrID := s.cluster.Snapshot(), request.Plugin, request.ID
	p, err := snap.NeedPlugin(plugin)
	if err != nil {
		return Result{}, err
	}
	snapshot, err := request.Target(snap)
	if err := cmp.Or(err, request.Secrets.Validate(), p.AllowsSnapshots(), needController(snap, plugin)); err != nil {
		return Result{}, err
	}
	sealed, err := keyring.Seal(ctx, s.keys, request.Secrets)
	if err != nil {
		return Result{}, err
	}
	if !snapshot.IsGroup() {
		if err := s.checkSourceOf(ctx, snap, unknownSnapshot{request.Namespace, plugin, snapshot.Provider.ExternalID, sealed}, request.Caller); err != nil {
			return Result{}, err
		}
	}
	if err := snap.NeedSecrets(structs.Overlay(snapshot.Secrets, snap.SecretsToDelete(snapshot, request.Secrets)), nil); err != nil {
		return Result{}, err
	}
	f := s.watchOutcome(snapshot.WorkerKey())
	defer f.stop()
	changes, err := s.cluster.Commit(ctx, &request)
	if err != nil {
		return Result{}, err
	}
	snap, over, err := f.await(ctx, changes.Index, outcomeWait, func(snap *state.Snapshot) (bool, error) {
		return snap.VolumeSnapshot(snapshot.Key) == nil, f.refusals[stepKey{structs.StepDeleteSnapshot, snapshot.Key}]
	})
	switch {
	case err != nil:
		return Result{}, fmt.Errorf("snapshot %q: %w", nameOrID, err)
	case !over:
		return Result{}, errs.Errorf(errs.Uncertain, "snapshot %q: the provider has not finished after %v, and the work goes on", nameOrID, outcomeWait)
	}
	result := Result{Index: snap.Index(), Changes: []string{"deleted"}}
	if snapshot.Foreign {
		result.Warnings = []string{fmt.Sprintf("Pannier had no record of %q, and took it for the provider's ID. A provider also confirms deleting a snapshot that does not exist.", nameOrID)}
	}
	return result, nil
}

// unknownSnapshot is a provider's snapshot that a namespace asks for, and that Pannier may not have taken.
type unknownSnapshot struct {
	namespace string
	plugin    structs.PluginID
	id        string
	// secrets are sealed.
	secrets structs.Secrets
}

// checkSourceOf refuses a tenant a snapshot that something else has taken of another namespace's disk, or may have, if the provider cannot list them.
func (s *Service) checkSourceOf(ctx context.Context, snap *state.Snapshot, u unknownSnapshot, caller structs.Caller) error {
	if !caller.Tenant || u.id == "" || len(snap.Provenances(u.plugin, structs.ObjectSnapshot, u.id)) > 0 {
		return nil
	}
	if can := snap.Plugin(u.plugin).Controller; can == nil || !can.ListSnapshots {
		return cmp.Or(needController(snap, u.plugin),
			errs.Errorf(errs.Denied, "Permission denied: plugin %q cannot say which disk snapshot %.140q is of, so this needs a management token", u.plugin, u.id))
	}
	page := structs.ListRequest{SnapshotID: u.id}
	for seen := map[string]bool{}; !seen[page.Token]; {
		seen[page.Token] = true
		list, err := s.watcher.Ask(ctx, structs.ControllerCall{Plugin: u.plugin, Secrets: u.secrets, ListSnapshots: &page})
		if err != nil {
			return errs.Errorf(errs.Unavailable, "the provider did not say which disk snapshot %.140q is of: %v", u.id, err)
		}
		for _, made := range list.Snapshots {
			if made.ExternalID == u.id && snap.BelongsElsewhere(u.namespace, u.plugin, structs.ObjectDisk, made.ExternalVolumeID) {
				return errs.Errorf(errs.Denied, "Permission denied: snapshot %.140q is of a disk that came from another namespace", u.id)
			}
		}
		page.Token = list.NextToken
	}
	return nil
}

// ListSnapshots returns one page of a provider's snapshots, and the token of
// the next. For a plugin that cannot list them it returns those that Pannier took.
func (s *Service) ListSnapshots(ctx context.Context, plugin structs.PluginID, page structs.ListRequest, secrets structs.Secrets) ([]structs.ProviderSnapshot, string, error) {
	snap := s.cluster.Snapshot()
	p, err := snap.NeedPlugin(plugin)
	if err != nil {
		return nil, "", err
	}
	if p.Controller == nil || !p.Controller.ListSnapshots {
		var taken []structs.ProviderSnapshot
		for snapshot := range snap.VolumeSnapshots(plugin) {
			if made := snapshot.Provider; made.ExternalID != "" && !snapshot.IsGroup() && (page.ExternalVolumeID == "" || page.ExternalVolumeID == made.ExternalVolumeID) {
				taken = append(taken, made)
			}
		}
		return taken, "", p.AllowsSnapshots()
	}
	// All of a call's secrets are opened on its way, so the caller's are sealed first.
	if secrets, err = keyring.Seal(ctx, s.keys, secrets); err != nil {
		return nil, "", err
	}
	if v := snap.VolumeByExternalID(plugin, page.ExternalVolumeID); v != nil {
		secrets = structs.Overlay(v.Settings().Secrets, secrets)
	}
	if err := s.cluster.Snapshot().NeedSecrets(secrets, nil); err != nil {
		return nil, "", err
	}
	list, err := s.watcher.Ask(ctx, structs.ControllerCall{Plugin: plugin, Secrets: secrets, ListSnapshots: &page})
	if err != nil {
		return nil, "", err
	}
	return list.Snapshots, list.NextToken, nil
}

// ListProviderVolumes returns one page of a provider's volumes, and the token of the next.
func (s *Service) ListProviderVolumes(ctx context.Context, plugin structs.PluginID, page structs.ListRequest) ([]structs.ProviderVolume, string, error) {
	p, err := s.cluster.Snapshot().NeedPlugin(plugin)
	if err != nil {
		return nil, "", err
	}
	if err := p.AllowsListing(); err != nil {
		return nil, "", err
	}
	list, err := s.watcher.Ask(ctx, structs.ControllerCall{Plugin: plugin, ListVolumes: &page})
	if err != nil {
		return nil, "", err
	}
	return list.Volumes, list.NextToken, nil
}
