package structs

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

const (
	// CopierLease is how long a copier goes on with no word from a leader.
	CopierLease = 2 * time.Minute
	// copierJobPrefix holds a slash, which the ID of no user's job can.
	copierJobPrefix = "copier/"
	maxCopierName   = 100
)

// FeatureCopier runs copiers.
const FeatureCopier Feature = "copier"

// CopierJobID returns the ID of the job that exists only to run the allocation.
func CopierJobID(alloc AllocID) string { return copierJobPrefix + string(alloc) }

// CopierAlloc undoes CopierJobID. It returns "" for a user's job.
func CopierAlloc(jobID string) AllocID {
	if alloc, ok := strings.CutPrefix(jobID, copierJobPrefix); ok {
		return AllocID(alloc)
	}
	return ""
}

// IsCopierJob reports whether the job is a copier's.
func IsCopierJob(jobID string) bool { return CopierAlloc(jobID) != "" }

// CopyKind is what a copier does.
type CopyKind string

// The kinds of copy.
const (
	CopyBackup  CopyKind = "backup"
	CopyRestore CopyKind = "restore"
	// CopyVerify restores, and then compares what is on the disks with the backup.
	CopyVerify CopyKind = "verify"
	// CopyForget removes backups, and frees the room that only they needed.
	CopyForget CopyKind = "forget"
	// CopySend and CopyReceive are the two ends of a move. They have no repository.
	CopySend    CopyKind = "send"
	CopyReceive CopyKind = "receive"
)

// Reads reports whether it reads a repository, and writes nothing to it.
func (k CopyKind) Reads() bool { return k == CopyRestore || k == CopyVerify }

// Fills reports whether it writes to its volumes.
func (k CopyKind) Fills() bool { return k.Reads() || k == CopyReceive }

// Moves reports whether it is an end of a move.
func (k CopyKind) Moves() bool { return k == CopySend || k == CopyReceive }

// CopierKey identifies a copier. Its owner chooses the name.
type CopierKey struct{ Namespace, Name string }

// CopierOrder is one piece of work with a repository, or one end of a move.
type CopierOrder struct {
	Key        CopierKey
	Kind       CopyKind
	Repository string
	// Move is the ID of the replacement, for a kind that Moves.
	Move string
	// NodePool and Node are empty for any.
	NodePool string
	Node     NodeID
	Volumes  []CopierVolume
	// Shares, if set, is a running allocation through whose own mounts the volumes are read.
	Shares AllocID
	// Manifest is the backup to write, Backup the one to read, and Forget those to remove.
	Manifest *Manifest
	Backup   string
	Forget   []string
}

// CopierVolume is a volume that a copier reads or fills.
type CopierVolume struct {
	// Name is its ID in the backup.
	Name string
	// Volume is the one to mount, unless there is a Snapshot of it. A helper volume is made from that.
	Volume       string
	Snapshot     SnapshotKey
	Capability   Capability
	MountOptions MountOptions
}

// IsDevice reports whether it is copied as a block device.
func (v CopierVolume) IsDevice() bool { return v.Capability.AttachmentMode == BlockDevice }

// RepositoryKey returns the identity of the order's repository.
func (o *CopierOrder) RepositoryKey() RepositoryKey {
	return RepositoryKey{o.Key.Namespace, o.Repository}
}

// Validate checks all that can be checked with no state.
func (o *CopierOrder) Validate() error {
	bad := func(why string) error { return errs.Errorf(errs.Invalid, "copier %.140q %s", o.Key.Name, why) }
	switch {
	case ValidateID("name", o.Key.Name) != nil || len(o.Key.Name) > maxCopierName:
		return bad("has a bad name")
	case o.Kind != CopyBackup && o.Kind != CopyForget && !o.Kind.Reads() && !o.Kind.Moves():
		return bad("has an unknown kind")
	case (o.Kind == CopyForget) != (len(o.Volumes) == 0):
		return bad("needs volumes, unless it forgets")
	case (o.Kind == CopyBackup) != (o.Manifest != nil), o.Kind.Reads() != (o.Backup != ""), o.Kind.Moves() != (o.Move != ""),
		o.Kind != CopyBackup && o.Kind != CopySend && o.Shares != "":
		return bad("has an order that does not fit its kind")
	case o.Manifest != nil && (ValidateID("ID", o.Manifest.ID) != nil || len(o.Manifest.Volumes) != len(o.Volumes)):
		return bad("has a manifest with a bad ID, or with other volumes")
	}
	for i, v := range o.Volumes {
		if err := cmp.Or(ValidateID("volume", v.Name), v.Capability.Validate()); err != nil {
			return err
		}
		switch fromSnapshot := v.Snapshot != (SnapshotKey{}); {
		case strings.Contains(v.Name+v.Volume, "${"):
			return errs.Errorf(errs.Invalid, "volume %q cannot be copied, as its ID holds ${", v.Name)
		case slices.ContainsFunc(o.Volumes[:i], func(other CopierVolume) bool { return other.Name == v.Name || other.Volume == v.Volume }):
			return bad("names a volume twice")
		case fromSnapshot && (o.Kind != CopyBackup || o.Shares != ""), o.Kind.Fills() && v.Capability.AccessMode.ReaderOnly():
			return bad("cannot use volume " + v.Name + " in that way")
		case o.Manifest != nil && o.Manifest.Volume(v.Name) == nil:
			return bad("has a manifest that lacks volume " + v.Name)
		}
	}
	return nil
}

// CopierPhase is how far a copier has come. It only rises, and the values are stored.
type CopierPhase uint8

// The phases of a copier. PhaseAfter says which of those in the middle it has.
const (
	CopierWaiting CopierPhase = iota + 1
	CopierRunning
	// CopierAwaitsPause follows the first pass. The owner pauses the writer, and sets CopierSecondPass.
	CopierAwaitsPause
	CopierSecondPass
	// CopierAwaitsWord follows the last pass. The owner sets CopierConfirmed if nothing has written meanwhile.
	CopierAwaitsWord
	CopierConfirmed
	CopierDone
	CopierFailed
)

// Copier is one allocation that carries out an order. Its row stays until its owner removes it.
type Copier struct {
	Order CopierOrder
	// Alloc is the ID of the only allocation that it will ever have.
	Alloc AllocID
	Node  NodeID
	// Run names the process that was given the work. No other is.
	Run string

	Phase CopierPhase
	// Rounds are those that a receiver has been told to do.
	Rounds []Round
	// RoundEnded is when it last finished one.
	RoundEnded time.Time
	Result     CopyResult
	Failure    *errs.Error

	CreatedAt, EndedAt       time.Time
	CreateIndex, ModifyIndex uint64
}

// CopyResult is what a copier has done.
type CopyResult struct {
	// Bytes were read or written, and Added are those that were new to the repository.
	Bytes, Added, Files int64
}

// CopyProgress is how far a copy has come. It is not stored.
type CopyProgress struct {
	Bytes, Total int64
	// Left is zero if it is not known.
	Left time.Duration
}

// Ended reports whether it is done or has failed.
func (c *Copier) Ended() bool { return c.Phase >= CopierDone }

// JobKey returns the identity of its job.
func (c *Copier) JobKey() JobKey { return JobKey{c.Order.Key.Namespace, CopierJobID(c.Alloc)} }

// HelperPrefix starts the ID of each helper volume of the copier.
func (k CopierKey) HelperPrefix() string { return k.Name + ".copy-" }

// Mounted returns the volume that is mounted for one of the order's.
func (c *Copier) Mounted(index int) VolumeKey {
	k, v := c.Order.Key, c.Order.Volumes[index]
	if v.Snapshot == (SnapshotKey{}) {
		return VolumeKey{k.Namespace, v.Volume}
	}
	return VolumeKey{k.Namespace, k.HelperPrefix() + c.Alloc.Short() + "-" + strconv.Itoa(index)}
}

// PhaseAfter returns the phase that follows if all goes well. The two ends of a move only run, until their owner says that they are done.
func (o *CopierOrder) PhaseAfter(phase CopierPhase) CopierPhase {
	switch {
	case phase != CopierRunning || o.Shares != "":
		return phase + 1
	case o.Kind == CopyBackup && slices.ContainsFunc(o.Volumes, func(v CopierVolume) bool { return v.Snapshot == SnapshotKey{} }):
		return CopierAwaitsWord // a writer may have come meanwhile
	}
	return CopierDone
}

// IsOwners reports whether it is for a copier's owner to set the phase, and not for its node.
func (p CopierPhase) IsOwners() bool { return p == CopierSecondPass || p == CopierConfirmed }

// HelperFrom returns the first row of a scratch volume that is made like v, from a snapshot of it.
func (v *Volume) HelperFrom(snapshot *Snapshot, id, name string, c Capability, owner AllocID, places []Topology, now time.Time) *Volume {
	spec := VolumeSpec{
		Namespace: v.Spec.Namespace, ID: id, Name: name, CapacityMin: max(v.Size(), snapshot.Provider.Size),
		Capabilities: []Capability{c}, SnapshotID: snapshot.Key.Name, Settings: v.Spec.Settings,
	}
	return &Volume{
		Spec: spec, Origin: v.Origin, Plugin: v.Plugin, Steered: v.Steered, Owner: owner, CreatedAt: now,
		Created: true, Source: ContentSource{SnapshotID: snapshot.Provider.ExternalID},
		Creation: &Creation{Progress: Progress{Since: now}, Provisioned: true, Places: places},
	}
}
