package structs

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// ReplacementKind says what a replacement is for. The names are stored and shown.
type ReplacementKind string

// The kinds of replacement.
const (
	ReplaceRestore ReplacementKind = "restore"
	// ReplaceVerify only proves that new disks can be filled. It swaps nothing.
	ReplaceVerify ReplacementKind = "verification"
	ReplaceMove   ReplacementKind = "move"
)

// ReplacementPhase is how far a replacement has come. The names are stored and shown.
type ReplacementPhase string

// The phases, in order. A replacement skips those that it has no need of.
const (
	ReplaceCreating ReplacementPhase = "creating"
	ReplaceFilling  ReplacementPhase = "filling"
	// ReplaceStopping admits nobody to the volumes, and has their users replaced.
	ReplaceStopping ReplacementPhase = "stopping"
	// ReplaceFinishing is a move's last round.
	ReplaceFinishing ReplacementPhase = "finishing"
	// ReplaceSwapping starts no controller call for them either, so that the last one can end.
	ReplaceSwapping ReplacementPhase = "swapping"

	ReplaceDone      ReplacementPhase = "done"
	ReplaceFailed    ReplacementPhase = "failed"
	ReplaceCancelled ReplacementPhase = "cancelled"
)

// ReplacementKey identifies a replacement.
type ReplacementKey struct{ Namespace, ID string }

// Replacement makes new disks, has them filled, and gives them the IDs of some volumes, all in one entry.
type Replacement struct {
	Key  ReplacementKey
	Kind ReplacementKind
	// Backup is where the data comes from. Repository is empty if the disks are made from its kept snapshots.
	Backup, Repository string
	// Move is nil for the other kinds.
	Move  *Move
	Parts []ReplacementPart
	// Keep is how long the old disks are kept. Zero is until someone deletes them.
	Keep time.Duration

	Phase ReplacementPhase
	// Since is when it entered its phase.
	Since time.Time
	// Error is why it failed.
	Error string

	CreatedAt                time.Time
	CreateIndex, ModifyIndex uint64
}

// ReplacementPart is one volume's share in a replacement. All its IDs are in the replacement's namespace.
type ReplacementPart struct {
	// Source is the volume's ID in the backup. Target is the volume that gets the new disk, or "" in a verification.
	Source, Target string
	// Fresh is the new disk's volume until the swap, and Aside the old disk's after it, if there was one.
	Fresh, Aside string
	// Replaces is true if the target had a disk when the replacement began.
	Replaces bool
	// Capability and MountOptions say how the new disk is mounted to be filled.
	Capability   Capability
	MountOptions MountOptions
}

// Ended reports whether the replacement has nothing left to do.
func (r *Replacement) Ended() bool {
	return r.Phase == ReplaceDone || r.Phase == ReplaceFailed || r.Phase == ReplaceCancelled
}

// Volume returns the key of a volume in the replacement's namespace.
func (r *Replacement) Volume(id string) VolumeKey { return VolumeKey{r.Key.Namespace, id} }

// Describe names the replacement for a message.
func (r *Replacement) Describe() string { return fmt.Sprintf("%s %s", r.Kind, short(r.Key.ID)) }

// CopierKey returns the key of the copier that fills the new disks.
func (r *Replacement) CopierKey() CopierKey {
	if r.Kind == ReplaceMove {
		return CopierKey{r.Key.Namespace, "receive-" + r.Key.ID}
	}
	return CopierKey{r.Key.Namespace, "restore-" + r.Key.ID}
}

// In returns the replacement in another phase.
func (r *Replacement) In(phase ReplacementPhase, now time.Time) *Replacement {
	next := *r
	next.Phase, next.Since = phase, now
	return &next
}

// FreshID returns the ID that the new disk for a volume has until the swap. nth tells apart IDs that are cut short.
func (r *Replacement) FreshID(volume string, nth int) string {
	word := string(r.Kind)
	if r.Kind == ReplaceVerify {
		word = "verify"
	}
	suffix := "-" + word + "-" + short(r.Key.ID)
	if len(volume)+len(suffix) > MaxIDLength {
		suffix += fmt.Sprint("-", nth)
	}
	return withSuffix(volume, suffix)
}

// DiskName returns the provider's name for the nth new disk. No volume's ID has a slash, so it is no other disk's.
func (r *Replacement) DiskName(clusterID string, nth int) string {
	return ProviderName(clusterID, VolumeKey{r.Key.Namespace, "replacement/" + r.Key.ID}, nth)
}

// AsideID returns the ID for the disk that a volume gives up at that time. try counts the IDs that were taken.
func AsideID(volume string, at time.Time, try int) string {
	suffix := "-before-" + at.UTC().Format("20060102-150405")
	if try > 0 {
		suffix += fmt.Sprint("-", try+1)
	}
	return withSuffix(volume, suffix)
}

func withSuffix(id, suffix string) string {
	return cmp.Or(strings.ToValidUTF8(id[:min(len(id), MaxIDLength-len(suffix))], ""), "volume") + suffix
}
