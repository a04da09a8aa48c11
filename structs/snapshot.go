package structs

import (
	"cmp"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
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
	// SoleClass is that of the source when it was taken. ClassSecrets is true if some of Secrets may be a class's.
	SoleClass    string `codec:",omitempty" since:"2"`
	ClassSecrets bool   `codec:",omitempty" since:"2"`
	// Members has the sources of a group snapshot, which is always an Orphan. Group has its name in each of its members.
	Members []VolumeKey `codec:",omitempty" since:"2"`
	Group   string      `codec:",omitempty" since:"2"`

	Phase SnapshotPhase
	// Failed is true if the snapshot failed, so that no caller waits for its deletion.
	Failed   bool `codec:"Scrap"`
	Progress Progress
	// NextPoll is when the provider is asked again whether the snapshot is ready.
	NextPoll time.Time
	// Held is true if its step comes from a restored backup, and waits for an operator.
	Held bool `codec:",omitempty" since:"2"`
	// Request is the ID that its caller gave, if any. ReadyAt is when it became ready, and ToldAt when a caller first learnt that.
	Request         string    `codec:",omitempty" since:"2"`
	ReadyAt, ToldAt time.Time `codec:",omitempty" since:"2"`

	CreateIndex, ModifyIndex uint64
}

// NewSnapshot returns a snapshot of the volume that is yet to be taken.
func NewSnapshot(v *Volume, name string, parameters map[string]string, secrets Secrets, now time.Time) (*Snapshot, error) {
	if err := cmp.Or(ValidateID("snapshot name", name), ValidateMap("parameters", parameters), secrets.Validate(), v.mustBeReady()); err != nil {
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
// Its name and worker key hold a slash, which no user's can.
func ForeignSnapshot(namespace string, plugin PluginID, externalID string) (*Snapshot, error) {
	if externalID == "" {
		return nil, errs.Errorf(errs.Invalid, "snapshot_id is required")
	}
	name := "snapshot/" + externalID
	return &Snapshot{
		Key: SnapshotKey{plugin, name}, Volume: VolumeKey{namespace, string(plugin) + "/" + name},
		Provider: ProviderSnapshot{ExternalID: externalID}, Foreign: true, Phase: SnapshotReady,
	}, ValidateExternalID("snapshot_id", externalID)
}

// WorkerKey returns the key of the worker that makes the snapshot's calls: its source's, or one of its own.
func (s *Snapshot) WorkerKey() VolumeKey {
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
	case s.Phase == SnapshotReady || s.Group != "":
		return ""
	case s.Phase == SnapshotDeleting && s.Provider.ExternalID != "":
		return StepDeleteSnapshot
	}
	return StepSnapshot
}

// The transitions below return the snapshot's next row, or nil if it is to be removed.

// MarkDeleted asks for the snapshot to be deleted.
func (s *Snapshot) MarkDeleted(secrets Secrets, now time.Time) *Snapshot {
	if f := s.Progress.Failure; s.Provider.ExternalID == "" && !s.Progress.Unsettled() && (f == nil || !f.Answered()) {
		return nil
	}
	next := *s
	next.Held = false
	next.Secrets, next.NextPoll = Overlay(s.Secrets, secrets), time.Time{}
	next.Progress = s.Progress.resetBackoff()
	if s.Phase != SnapshotDeleting {
		next.Phase, next.Failed = SnapshotDeleting, s.Phase == SnapshotCreating
		next.Progress.Since, next.Progress.Failure = now, nil
	}
	return &next
}

// Begin is the intent to make the call.
func (s *Snapshot) Begin(step Step) (*Snapshot, error) {
	if s.Step() != step || s.Held {
		return nil, errs.Errorf(errs.Stale, "snapshot %q needs no %s", s.Key.Name, step)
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
		next.Phase, next.ReadyAt = SnapshotReady, now
	default:
		next.NextPoll = now.Add(min(max(firstBackoff, now.Sub(s.Progress.Since)/5), time.Minute))
	}
	return &next
}

// Fail records a failed call. A snapshot that has been cut is never given up: CSI has no
// way to say that one has failed for good, and an error may be a bad moment of the provider's.
func (s *Snapshot) Fail(step Step, f *Failure) *Snapshot {
	next := *s
	if last := s.Progress.Failure; f.Err.Reason == errs.ReasonNoRoom && last != nil && last.Err.Reason != errs.ReasonNoRoom {
		// Only an unbroken run of these tells a full quota from throttling.
		f = &Failure{Err: f.Err, Since: f.NextTry, NextTry: f.NextTry, Attempts: 1, Intent: f.Intent}
	}
	next.Progress = s.Progress.fail(f)
	switch {
	case !f.Answered():
	case step == StepSnapshot && s.Provider.ExternalID == "" && next.neverCut():
		return nil
	case step == StepDeleteSnapshot && !s.Failed && next.Progress.refused():
		if s.Foreign {
			return nil
		}
		next.Phase, next.Progress = SnapshotReady, Progress{}
	}
	return &next
}

// snapshotTries is how many refusals it takes to believe that there is no snapshot. A driver may fail after its provider has cut one.
const snapshotTries = 5

// longestThrottle is how long "no room" has to last before it is taken at its word.
const longestThrottle = 10 * time.Minute

// neverCut reports, after the provider's refusal, whether nothing can exist. "No room" is also how a provider throttles.
func (s *Snapshot) neverCut() bool {
	f := s.Progress.Failure
	noRoom := f.Err.Reason == errs.ReasonNoRoom
	switch {
	case f.Err.Class == errs.Infeasible:
		return true
	case noRoom && s.Phase == SnapshotCreating:
		return false
	case s.Progress.Uncertain:
		// A provider that has the snapshot returns it, however full it is.
		return noRoom && f.NextTry.Sub(f.Since) >= longestThrottle
	}
	return f.Attempts >= snapshotTries
}

const (
	// pollWindow is how long a ready snapshot waits for a caller that polls for it.
	pollWindow = 10 * time.Minute
	// repeatWindow is how long after that the caller may ask again, as it does if the reply is lost.
	repeatWindow = 5 * time.Second
)

// Follow takes a request under the snapshot's name for a repeat of the one that asked for it.
// It refuses one that must be for a new snapshot, whose caller would take this one for that.
func (s *Snapshot) Follow(request string, now time.Time) (*Snapshot, error) {
	next := *s
	next.Held = false
	repeat := request == s.Request
	if s.Phase == SnapshotReady {
		next.ToldAt = cmp.Or(s.ToldAt, now)
		expected := s.ToldAt.IsZero() && now.Sub(s.ReadyAt) < pollWindow || now.Sub(s.ToldAt) < repeatWindow
		repeat = repeat && (request != "" || expected)
	}
	if !repeat {
		return nil, errs.Errorf(errs.Conflict, "volume %q has a snapshot named %q already (%s): choose another name, or delete that one first", s.Volume.ID, s.Key.Name, s.Phase)
	}
	return &next, nil
}

// Restored returns the snapshot as it comes out of a backup. Its name may have been deleted and used again since.
func (s *Snapshot) Restored() *Snapshot {
	if s.Step() == "" {
		return s
	}
	next := *s
	next.Held, next.Progress.Uncertain = true, true
	return &next
}

// clockSlack allows for a provider's clock being behind the leader's.
const clockSlack = 2 * time.Second

// Predates reports whether the provider has answered with a snapshot that it had already, and that the restore at that time made Pannier forget.
func (s *Snapshot) Predates(restoredAt time.Time) bool {
	cut := s.Provider.CreatedAt
	return cut.Unix() > 0 && cut.Before(restoredAt) && cut.Before(s.Progress.Since.Add(-clockSlack)) && s.Progress.Since.After(restoredAt)
}
