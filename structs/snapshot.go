package structs

import (
	"cmp"
	"time"
)

// SnapshotKey identifies a snapshot. The name is the provider's idempotency
// key, so it is unique across namespaces.
type SnapshotKey struct {
	Plugin PluginID
	Name   string
}

// SnapshotPhase is where a snapshot is in its life.
type SnapshotPhase string

// The phases of a snapshot.
const (
	SnapshotCreating SnapshotPhase = "creating"
	SnapshotReady    SnapshotPhase = "ready"
	SnapshotDeleting SnapshotPhase = "deleting"
)

// Snapshot is a provider's snapshot of a volume. It outlives the volume.
type Snapshot struct {
	Key SnapshotKey
	// Volume is the source.
	Volume VolumeKey
	// Orphan is true if the source's record was gone when the deletion was asked
	// for. Its ID may have passed to a volume of another plugin.
	Orphan     bool
	Parameters map[string]string
	Secrets    Secrets
	// Provider has no ExternalID until the provider has answered.
	Provider ProviderSnapshot
	// Foreign marks a record that exists only to delete a snapshot that Pannier did not take.
	Foreign bool

	Phase SnapshotPhase
	// Scrap is true if the snapshot failed, so that no caller waits for its deletion.
	Scrap    bool
	Progress Progress
	// NextPoll is when the provider is asked again whether the snapshot is ready.
	NextPoll time.Time

	CreateIndex, ModifyIndex uint64
}

// NewSnapshot returns a snapshot of the volume that is yet to be taken.
func NewSnapshot(v *Volume, name string, parameters map[string]string, secrets Secrets, now time.Time) (*Snapshot, error) {
	if err := cmp.Or(ValidateID("snapshot name", name), validateMap("parameters", parameters), secrets.Validate(), v.mustBeReady()); err != nil {
		return nil, err
	}
	return &Snapshot{
		Key: SnapshotKey{v.Plugin, name}, Volume: v.Key(),
		Parameters: parameters, Secrets: Overlay(v.Settings().Secrets, secrets),
		Provider: ProviderSnapshot{ExternalVolumeID: v.ExternalID},
		Phase:    SnapshotCreating, Progress: Progress{Since: now},
	}, nil
}

// ForeignSnapshot returns a record of a snapshot known only by the provider's ID.
// Its name and lane hold a slash, which no user's can.
func ForeignSnapshot(namespace string, plugin PluginID, externalID string) (*Snapshot, error) {
	if externalID == "" {
		return nil, Errorf(ErrInvalid, "snapshot_id is required")
	}
	name := "snapshot/" + externalID
	return &Snapshot{
		Key: SnapshotKey{plugin, name}, Volume: VolumeKey{namespace, string(plugin) + "/" + name},
		Provider: ProviderSnapshot{ExternalID: externalID}, Foreign: true, Phase: SnapshotReady,
	}, validateExternalID("snapshot_id", externalID)
}

// Lane returns the key of the worker that makes the snapshot's calls: its source's, or one of its own.
func (s *Snapshot) Lane() VolumeKey {
	if s.Orphan {
		return VolumeKey{s.Volume.Namespace, string(s.Key.Plugin) + "/" + s.Key.Name}
	}
	return s.Volume
}

// Of reports whether the volume, which may be nil, is the disk that the snapshot was
// taken of. Some providers give a later disk of the same name the same ID.
func (s *Snapshot) Of(v *Volume) bool {
	return v != nil && v.Key() == s.Volume && v.Plugin == s.Key.Plugin && v.ExternalID == s.Provider.ExternalVolumeID &&
		(!v.Created || v.CreateIndex < s.CreateIndex)
}

// Step returns the call that the snapshot needs next, or "". One that may have
// been taken is replayed before it is deleted, to learn its ID.
func (s *Snapshot) Step() Step {
	switch {
	case s.Phase == SnapshotReady:
		return ""
	case s.Phase == SnapshotDeleting && s.Provider.ExternalID != "":
		return StepDeleteSnapshot
	}
	return StepSnapshot
}

// The transitions below return the snapshot's next row, or nil if it is to be removed.

// MarkDeleted asks for the snapshot to be deleted.
func (s *Snapshot) MarkDeleted(secrets Secrets, now time.Time) *Snapshot {
	if s.Provider.ExternalID == "" && !s.Progress.Unsettled() {
		return nil
	}
	next := *s
	next.Secrets, next.NextPoll = Overlay(s.Secrets, secrets), time.Time{}
	next.Progress = s.Progress.hurry()
	if s.Phase != SnapshotDeleting {
		next.Phase, next.Scrap = SnapshotDeleting, s.Phase == SnapshotCreating
		next.Progress.Since, next.Progress.Failure = now, nil
	}
	return &next
}

// Begin is the intent to make the call.
func (s *Snapshot) Begin(step Step) (*Snapshot, error) {
	if s.Step() != step {
		return nil, Errorf(ErrStale, "snapshot %q needs no %s", s.Key.Name, step)
	}
	next := *s
	next.Progress = s.Progress.begin()
	return &next, nil
}

// Taken records the provider's answer to CreateSnapshot.
func (s *Snapshot) Taken(made ProviderSnapshot, now time.Time) *Snapshot {
	next := *s
	made.ExternalVolumeID = s.Provider.ExternalVolumeID // a replay has to name the source as the first call did
	next.Provider, next.Progress = made, Progress{Since: s.Progress.Since}
	switch {
	case s.Phase == SnapshotDeleting:
	case made.Ready:
		next.Phase = SnapshotReady
	default:
		next.NextPoll = now.Add(min(max(firstBackoff, now.Sub(s.Progress.Since)/5), time.Minute))
	}
	return &next
}

// Fail records a failed call.
func (s *Snapshot) Fail(step Step, f *Failure, now time.Time) *Snapshot {
	next := *s
	next.Progress = s.Progress.fail(f)
	switch known := s.Provider.ExternalID != ""; {
	case !f.Answered():
	case step == StepSnapshot && !known && next.Progress.madeNothing():
		return nil
	case step == StepSnapshot && known && s.Phase == SnapshotCreating:
		// The provider gave up on processing it; what is left would leak.
		return next.MarkDeleted(nil, now)
	case step == StepDeleteSnapshot && !s.Scrap && next.Progress.refused():
		if s.Foreign {
			return nil
		}
		next.Phase, next.Progress = SnapshotReady, Progress{}
	}
	return &next
}
