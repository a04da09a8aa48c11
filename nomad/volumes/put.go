package volumes

import (
	"context"
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Create makes a volume at its provider, or updates it if it exists, and waits for that.
func (s *Service) Create(ctx context.Context, spec structs.VolumeSpec, caller structs.Caller) (Result, error) {
	return s.putVolume(ctx, structs.VolumeOrder{Spec: spec, Create: true, Caller: caller})
}

// Register records a disk that exists at its provider, or updates the record.
func (s *Service) Register(ctx context.Context, spec structs.VolumeSpec, caller structs.Caller) (Result, error) {
	return s.putVolume(ctx, structs.VolumeOrder{Spec: spec, Caller: caller})
}

func (s *Service) putVolume(ctx context.Context, order structs.VolumeOrder) (Result, error) {
	sealed, err := keyring.Seal(ctx, s.keys, order)
	if err != nil {
		return Result{}, err
	}
	snap, key := s.cluster.Snapshot(), order.Spec.Key()
	before, after, err := snap.Preview(sealed, s.cluster.Now())
	if err != nil {
		return Result{}, err
	}
	if before == after && !after.Unfinished() {
		return Result{Volume: after, Index: snap.Index()}, nil
	}
	if after.Creation != nil {
		if order.Source, err = s.contentSource(ctx, snap, sealed, after); err != nil {
			return Result{}, err
		}
	}
	if err := checkPlugin(snap, before, after); err != nil {
		return Result{}, err
	}
	doubts, err := s.validateAtProvider(ctx, snap, before, after)
	if err != nil {
		return Result{}, err
	}
	changes, result, err := s.commitAndWait(ctx, key, &state.PutVolume{Order: order}, func(f *outcomeWatch, snap *state.Snapshot) (bool, error) {
		if err := f.refused(structs.StepCreate); err != nil {
			return true, err
		}
		return s.changeDone(snap, key, structs.StepCreate, structs.StepModify, structs.StepExpand, structs.StepNodeExpand)
	})
	if err != nil {
		return result, err
	}
	result.Changes, result.Warnings = describePut(changes, order)
	result.Warnings = slices.Concat(result.Warnings, doubts, ownerWarnings(snap, after, order.Caller))
	if after.Creation != nil {
		result.Warnings = append(result.Warnings, result.Volume.Shortfalls()...)
	}
	return s.withWaits(result), nil
}

// contentSource finds what a new volume is to be filled from, and checks that the caller may have that.
func (s *Service) contentSource(ctx context.Context, snap *state.Snapshot, order structs.VolumeOrder, v *structs.Volume) (_ structs.ContentSource, err error) {
	if order.Source, err = snap.ContentSource(v); err != nil {
		return order.Source, err
	}
	if _, _, err := snap.Preview(order, s.cluster.Now()); err != nil {
		return order.Source, err
	}
	snapshot := unknownSnapshot{v.Spec.Namespace, v.Plugin, order.Source.SnapshotID, v.Settings().Secrets}
	return order.Source, s.checkSourceOf(ctx, snap, snapshot, order.Caller)
}

// ownerWarnings tells whoever may reach beyond the namespace that the request met a disk of another.
func ownerWarnings(snap *state.Snapshot, v *structs.Volume, caller structs.Caller) []string {
	switch {
	case !v.IsNew() || !caller.MayAdopt():
	case v.ScopedName != "":
		return []string{fmt.Sprintf("At the provider it is named %q, so that it cannot be another namespace's disk. To take over a disk, register it.", v.ScopedName)}
	case !v.Created && snap.ChangesHands(v):
		return []string{fmt.Sprintf("Disk %q came from another namespace, and now belongs to %q.", v.ExternalID, v.Spec.Namespace)}
	}
	return nil
}

// checkPlugin refuses, before anything is written, what the plugin could not carry out.
func checkPlugin(snap *state.Snapshot, before, after *structs.Volume) error {
	plugin := snap.Plugin(after.Plugin)
	needsController, err := plugin.Allows(before, after)
	if err != nil || !needsController {
		return err
	}
	return needController(snap, after.Plugin)
}

func needController(snap *state.Snapshot, plugin structs.PluginID) error {
	for range snap.HealthyControllers(plugin) {
		return nil
	}
	return errs.Errorf(errs.Unavailable, "plugin %q has no healthy controller", plugin)
}

// validateAtProvider asks the controller, if the plugin has one, about capabilities that it has not seen for the disk.
func (s *Service) validateAtProvider(ctx context.Context, snap *state.Snapshot, before, after *structs.Volume) (warnings []string, err error) {
	known, plugin := before != nil && slices.Equal(before.Spec.Capabilities, after.Spec.Capabilities), snap.Plugin(after.Plugin)
	switch {
	case known || after.Creation != nil || plugin.Controller == nil:
		return nil, nil
	case !plugin.Attaches() && needController(snap, plugin.ID) != nil:
		return []string{"The plugin has no healthy controller, so the volume was not checked with its provider."}, nil
	}
	settings := after.Settings()
	if err := snap.NeedSecrets(settings.Secrets, settings.MountOptions.Flags); err != nil {
		return nil, err
	}
	answer, err := s.watcher.Ask(ctx, structs.ControllerCall{
		Plugin: after.Plugin, Volume: after.Key(), Secrets: settings.Secrets,
		Validate: &structs.ValidateRequest{
			ExternalID: after.ExternalID, Capabilities: after.Spec.Capabilities,
			MountOptions: settings.MountOptions, Context: after.Context, Parameters: settings.Parameters,
		},
	})
	if errs.ClassOf(err) == errs.Uncertain {
		err = errs.Errorf(errs.Unavailable, "%v", err) // a read leaves nothing in doubt
	}
	if err != nil {
		return nil, fmt.Errorf("volume %q: the plugin did not confirm it: %w", after.Spec.ID, err)
	}
	if answer.Unconfirmed {
		return []string{"The plugin neither confirmed nor refused the capabilities. If it lacks one, that shows at the first attach or mount."}, nil
	}
	return nil, nil
}

func describePut(c *state.Changes, order structs.VolumeOrder) (changes, warnings []string) {
	if len(c.Volumes) == 0 {
		return nil, nil
	}
	before, after := c.Volumes[0].Before, c.Volumes[0].After
	switch {
	case before == nil && order.Create:
		return []string{"created"}, nil
	case before == nil:
		return []string{"registered"}, nil
	}
	if after.Spec.CapacityMin < before.Spec.CapacityMin && after.Spec.CapacityMin < after.Capacity {
		warnings = append(warnings, "Volumes do not shrink: it stays at "+structs.FormatSize(after.Capacity)+".")
	}
	if !before.Spec.Settings.MountOptions.Equal(after.Spec.Settings.MountOptions) {
		warnings = append(warnings, "The new mount options apply from the next mount on.")
	}
	return before.Spec.Diff(after.Spec), warnings
}
