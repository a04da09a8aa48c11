package structs

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// DefaultMaxPause is how long a backup may hold tasks still, unless their job says otherwise.
	DefaultMaxPause = 10 * time.Second
	// LongestPause bounds max_pause, and the time between `before` and `after` where tasks run on.
	LongestPause = time.Hour
)

// ValidateMaxPause checks a limit on a pause.
func ValidateMaxPause(limit time.Duration) error {
	if limit <= 0 || limit > LongestPause {
		return errs.Errorf(errs.Invalid, "max_pause is %s; it must be above zero, and at most %s", limit, LongestPause)
	}
	return nil
}

// BackupKey identifies a backup. Its ID is a UUID.
type BackupKey struct{ Namespace, ID string }

// Short returns the prefix by which people know the backup.
func (k BackupKey) Short() string { return short(k.ID) }

// BackupPhase is how far a backup has come. The names are stored and shown.
type BackupPhase string

// The phases, in order. Each is the intent of what is done in it.
const (
	// BackupWaiting has done nothing yet. It waits until it is clear who writes to the volumes.
	BackupWaiting BackupPhase = "waiting"
	// BackupPreparing copies what it can while the tasks run: drafts, or a first pass.
	BackupPreparing BackupPhase = "preparing"
	BackupPausing   BackupPhase = "pausing"
	// BackupCutting takes the instant: the snapshots, or the last pass.
	BackupCutting  BackupPhase = "cutting"
	BackupResuming BackupPhase = "resuming"
	// BackupSettling has its instant, and waits for the snapshots to be ready.
	BackupSettling BackupPhase = "settling"
	BackupCopying  BackupPhase = "copying"

	BackupGood     BackupPhase = "good"
	BackupFailed   BackupPhase = "failed"
	BackupDeleting BackupPhase = "deleting"
)

// BackupMethod is how a backup gets its instant. The names are stored and shown.
type BackupMethod string

// The methods.
const (
	ByGroupSnapshot BackupMethod = "group-snapshot"
	// BySnapshots takes one of each volume while all writers are frozen.
	BySnapshots BackupMethod = "snapshots"
	// ByTwoPasses reads a running allocation's own mounts, and again while all writers are frozen.
	ByTwoPasses BackupMethod = "two-passes"
	// ByOnePass mounts volumes that nothing uses.
	ByOnePass BackupMethod = "one-pass"
)

// Backup is some volumes at one instant, in a repository or as snapshots, and all that taking it has made.
type Backup struct {
	Key BackupKey
	// Repository is empty if the snapshots are kept instead. NodePool is where its copier may run.
	Repository, NodePool string
	// Manifest has no Volumes while the backup waits. From then on they go with Parts, index by index.
	Manifest Manifest
	Parts    []BackupPart
	// Scheduled is false for one that was asked for by hand, which no retention removes.
	Scheduled bool
	// Update is nil unless it was taken between two versions of its job.
	Update *UpdateBackup
	// MaxPause, if set, stands in for those of the writers' jobs.
	MaxPause time.Duration

	Phase BackupPhase
	// Since is when it entered its phase.
	Since  time.Time
	Method BackupMethod
	// Try counts the instants that were given up, as the plugin refused a group snapshot.
	Try int
	// Shares is the allocation whose mounts two passes read.
	Shares AllocID
	// Pauses are those that may have begun, and are not known to be over.
	Pauses []BackupPause
	// Snapshots are those that it has asked for, and that may still exist.
	Snapshots []BackupSnapshot
	// Spoiled says what has happened to a volume while the instant was open. Refusal is a plugin's last word on a snapshot.
	Spoiled, Refusal string

	// Error is why it failed. Warning is what went wrong without harm to it.
	Error, Warning string
	Frozen         time.Duration
	Result         CopyResult
	VerifiedAt     time.Time
	VerifyError    string

	// Copier is true while its copier, or a helper volume of that, may exist.
	Copier bool
	// Litter is true while the repository may hold data of it that is to go. Forgetter names the copier that sees to that.
	Litter    bool
	Forgetter string
	// Cleanup is the last failure to remove a snapshot, and Forgetting that to remove litter. Neither holds up the other.
	Cleanup, Forgetting *Failure
	// Held is true if the row comes from a restored state. Nothing of it is deleted without an operator's word.
	Held bool

	CreatedAt, EndedAt       time.Time
	CreateIndex, ModifyIndex uint64
}

// UpdateBackup is what a backup has to do with its job's versions.
type UpdateBackup struct {
	// Version and JobIndex name the stable version whose data it has.
	Version, JobIndex uint64
	// Overtaken is true once a later allocation has been healthy on the volumes, and so has taken real writes.
	Overtaken bool

	// Restore is the ID of the last revert's, which made the version at RevertIndex. It is over if Restored, or if there is a RestoreError.
	Restore      string
	RevertIndex  uint64
	Restored     bool
	RestoreError string
}

// Restoring reports whether a revert is bringing the data back.
func (u *UpdateBackup) Restoring() bool {
	return u.Restore != "" && !u.Restored && u.RestoreError == ""
}

// BackupPart is one volume of a backup.
type BackupPart struct {
	// Source is the name by which it was asked for. The rest is empty while the backup waits.
	Source, Volume string
	Plugin         PluginID
	ExternalID     string
	// Capability and MountOptions say how the copier mounts it.
	Capability   Capability
	MountOptions MountOptions
	// Snapshot has its data, if the method takes any. It may be a member of a group.
	Snapshot SnapshotKey
}

// BackupPause is the pause of one writer.
type BackupPause struct {
	Alloc AllocID
	Node  NodeID
	Limit time.Duration
	// Commands counts those of `before` and `after`.
	Commands int
}

// BackupSnapshot is a snapshot or a group of them. Index tells it from a later one of its name.
type BackupSnapshot struct {
	Key   SnapshotKey
	Index uint64
	Draft bool
}

// Ended reports whether the backup has its outcome. There may be something left to remove.
func (b *Backup) Ended() bool {
	return b.Phase == BackupGood || b.Phase == BackupFailed || b.Phase == BackupDeleting
}

// InstantOpen reports whether a new writer would spoil the backup.
func (b *Backup) InstantOpen() bool {
	return b.Phase == BackupPreparing || b.Phase == BackupPausing || b.Phase == BackupCutting
}

// KeepsSnapshots reports whether the backup's snapshots are to stay, as they are its data.
func (b *Backup) KeepsSnapshots() bool { return b.Phase == BackupGood && b.Repository == "" }

// Unwanted returns the snapshots that an ended backup has no more use for.
func (b *Backup) Unwanted() []BackupSnapshot {
	return slices.DeleteFunc(slices.Clone(b.Snapshots), func(s BackupSnapshot) bool { return b.KeepsSnapshots() && !s.Draft })
}

// Unfinished reports whether the backup is under way, or has something to remove outside its repository.
func (b *Backup) Unfinished() bool {
	return !b.Ended() || b.Copier || len(b.Pauses) > 0 || len(b.Unwanted()) > 0
}

// CleanupFailure returns why something of the backup is yet to be removed, or nil.
func (b *Backup) CleanupFailure() *Failure { return cmp.Or(b.Cleanup, b.Forgetting) }

// CheckGood returns an errs.Conflict unless the backup can be restored.
func (b *Backup) CheckGood() error {
	switch b.Phase {
	case BackupGood:
		return nil
	case BackupFailed:
		return errs.Errorf(errs.Conflict, "backup %s failed: %s", b.Key.Short(), b.Error)
	case BackupDeleting:
		return errs.Errorf(errs.Conflict, "backup %s is being deleted", b.Key.Short())
	}
	return errs.Errorf(errs.Conflict, "backup %s is still being taken", b.Key.Short())
}

// InDoubt reports whether only the repository can say if the backup is whole. A restored state does not know what became of it.
func (b *Backup) InDoubt() bool { return b.Held && b.Repository != "" && b.Phase != BackupGood }

// In returns the backup in another phase.
func (b *Backup) In(phase BackupPhase, now time.Time) *Backup {
	next := *b
	if next.Phase, next.Since = phase, now; next.Ended() && !b.Ended() {
		next.EndedAt, next.Parts = now, slices.Clone(b.Parts)
		for i := range next.Parts {
			next.Parts[i].MountOptions.Flags = nil
		}
	}
	return &next
}

// Volume returns the key of a part's volume.
func (b *Backup) Volume(part BackupPart) VolumeKey {
	return VolumeKey{b.Key.Namespace, cmp.Or(part.Volume, part.Source)}
}

// Freezes reports whether the backup's pauses hold the tasks still.
func (b *Backup) Freezes() bool { return b.Method != ByGroupSnapshot }

// InstantName names the present try at an instant, to nodes and to plugins.
func (b *Backup) InstantName() string { return fmt.Sprintf("backup-%s-%d", b.Key.ID, b.Try) }

// CopierKey returns the key of the copier that writes the backup.
func (b *Backup) CopierKey() CopierKey { return CopierKey{b.Key.Namespace, "backup-" + b.Key.ID} }

// RepositoryKey returns the key of the backup's repository.
func (b *Backup) RepositoryKey() RepositoryKey { return RepositoryKey{b.Key.Namespace, b.Repository} }

// Slot returns the allocation's place that the backup is of. Its Group is empty if volumes were named instead.
func (b *Backup) Slot() BackupSlot {
	return BackupSlot{b.Key.Namespace, b.Manifest.JobID, b.Manifest.Group, b.Manifest.Index}
}

// FoundBackup returns a backup that only its repository knows of as a row, which is not stored.
func FoundBackup(repository RepositoryKey, m *Manifest) *Backup {
	b := &Backup{
		Key: BackupKey{repository.Namespace, m.ID}, Repository: repository.Name, Manifest: *m, Phase: BackupGood,
		Result: CopyResult{Bytes: m.Bytes}, Method: BackupMethod(m.Labels[MethodLabel]), CreatedAt: m.At,
	}
	for _, v := range m.Volumes {
		b.Parts = append(b.Parts, BackupPart{Source: cmp.Or(v.BoundAs, v.ID), Volume: v.ID, Plugin: v.Plugin})
	}
	return b
}

// MethodLabel is the label of a manifest that holds its BackupMethod.
const MethodLabel = "method"
