package structs

import (
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// Volume is one disk at a provider. It lists no users: claims and attachments
// are rows of their own. Each of its operations is nil unless it is under way.
type Volume struct {
	// Spec is the spec that was last accepted, as it was given.
	Spec VolumeSpec
	// Origin is the class that supplied the volume's settings, if any.
	Origin *VolumeClass
	Plugin PluginID
	// ScopedName, if set, stands in for Spec.Name at the provider.
	ScopedName string `codec:",omitempty" since:"2"`
	// NameGeneration is that of the name, if a job asked for the disk.
	NameGeneration int `codec:",omitempty" since:"2"`
	// Source is the provider's name for what the disk was filled from.
	Source ContentSource

	// ExternalID is empty until the provider has answered a create.
	ExternalID string
	Context    map[string]string
	Topologies []Topology
	// Capacity is the size that the provider last confirmed. Zero is unknown.
	Capacity int64
	// Mutable holds the mutable parameters that the provider has confirmed.
	Mutable map[string]string
	// Class is the class whose mutable parameters were last applied.
	Class string

	// BoundAs is the source name under which a provision request took it from the pool.
	BoundAs string
	// Owner is the one allocation of a scratch volume, which is deleted after it.
	Owner AllocID

	// The flags are together, where they take one word, as that keeps a volume within 704 bytes.

	// Created is true if Pannier made, or is making, the disk under DiskName.
	Created bool
	// Steered is true once a tenant has written something that could send credentials elsewhere.
	Steered bool `codec:",omitempty" since:"2"`
	// SourceIgnored is true if the provider's answer named no source, though it was given one.
	SourceIgnored bool
	// Offered is true while the volume waits in its class's pool.
	Offered bool

	// Observed is what the last comparison with the provider found.
	Observed Observation
	// Hold is nil unless the volume waits for an operator.
	Hold *Hold `codec:",omitempty" since:"2"`
	// Grown is nil unless a grow block has acted on the volume.
	Grown *GrowRecord `codec:",omitempty" since:"2"`
	// Swap is nil unless the volume has, or has had, a part in the replacement of a disk.
	Swap *Swap `codec:",omitempty" since:"2"`

	Creation     *Creation
	Expansion    *Expansion
	Growth       *Growth
	Modification *Modification
	Deletion     *Deletion

	CreatedAt, ModifiedAt    time.Time
	CreateIndex, ModifyIndex uint64
}

// ContentSource holds the provider's ID of a snapshot or of a volume, or neither.
type ContentSource struct{ SnapshotID, VolumeID string }

// Observation is what a provider's list says of a volume, beyond what is expected.
type Observation struct {
	// UnknownNodes are the provider's IDs of nodes that Pannier did not attach it to.
	UnknownNodes []string
	Condition    Condition
}

// Equal reports whether both say the same.
func (o Observation) Equal(other Observation) bool {
	return o.Condition == other.Condition && slices.Equal(o.UnknownNodes, other.UnknownNodes)
}

// Condition is a plugin's word on a volume's health. It is for people: nothing acts on it.
type Condition struct {
	Abnormal bool
	Message  string
}

// VolumeUsage is what a node measured on a mounted volume. It is not stored.
type VolumeUsage struct {
	Volume                  VolumeKey
	UsedBytes, TotalBytes   int64
	UsedInodes, TotalInodes int64
	Condition               Condition
	At                      time.Time
}

// VolumePhase is where a volume is in its life.
type VolumePhase string

// The phases of a volume. Only a ready one admits claims.
const (
	VolumeCreating    VolumePhase = "creating"
	VolumeReady       VolumePhase = "ready"
	VolumeTerminating VolumePhase = "terminating"
)

// Key returns the identity of the volume.
func (v *Volume) Key() VolumeKey { return v.Spec.Key() }

// IsNew reports whether the row comes from NewVolume, and is not stored yet.
func (v *Volume) IsNew() bool { return v.CreateIndex == 0 }

// Phase returns where the volume is in its life.
func (v *Volume) Phase() VolumePhase {
	switch {
	case v.Deletion != nil:
		return VolumeTerminating
	case v.Creation != nil:
		return VolumeCreating
	}
	return VolumeReady
}

func (v *Volume) mustBeReady() error {
	if phase := v.Phase(); phase != VolumeReady {
		return errs.Errorf(errs.Conflict, "volume %q is %s", v.Spec.ID, phase)
	}
	if v.Swapped().Role == RoleFresh {
		return v.MustBeSettled()
	}
	return nil
}

// WantedSize returns the size that the volume is being grown to, or zero.
func (v *Volume) WantedSize() int64 {
	switch {
	case v.Expansion != nil:
		return v.Expansion.Want
	case v.Growth != nil:
		return v.Growth.Size
	}
	return 0
}

// Unfinished reports whether any of the volume's own operations is under way.
func (v *Volume) Unfinished() bool {
	return v.Creation != nil || v.Expansion != nil || v.Growth != nil || v.Modification != nil || v.Deletion != nil || v.Hold != nil ||
		v.Swapped().Replacement != ""
}

// Settings returns the spec's settings, with its class's filled in.
func (v *Volume) Settings() VolumeSettings {
	if v.Origin == nil {
		return v.Spec.Settings
	}
	return v.Origin.Settings.with(v.Spec.Settings)
}

// Supports reports whether the volume may be used with the capability.
func (v *Volume) Supports(c Capability) bool { return slices.Contains(v.Spec.Capabilities, c) }

// SafestCapability returns the one with which to read a volume whose use is unknown: as a device if it can be one, since a plugin formats what it cannot mount.
func (v *Volume) SafestCapability() Capability {
	isDevice := func(c Capability) bool { return c.AttachmentMode == BlockDevice }
	return v.Spec.Capabilities[max(slices.IndexFunc(v.Spec.Capabilities, isDevice), 0)]
}

// IsOtherShare reports whether two records with one external ID name different things to a plugin that
// mounts by context. A key that only one of them has may be just an option.
func (v *Volume) IsOtherShare(other *Volume) bool {
	if v.Created || other.Created || other.Deletion != nil {
		return false // the provider knows that ID
	}
	isDisk := func(c Capability) bool { return c.AttachmentMode == BlockDevice }
	return contextsConflict(v.Context, other.Context) && !slices.ContainsFunc(slices.Concat(v.Spec.Capabilities, other.Spec.Capabilities), isDisk)
}

// Size returns the confirmed size or, failing that, the one that the spec promises.
func (v *Volume) Size() int64 {
	if v.Capacity > 0 {
		return v.Capacity
	}
	return v.Spec.CapacityMin
}

// Classes returns the classes that the volume names, as current or as target.
func (v *Volume) Classes() []string {
	names := []string{v.Class}
	if m := v.Modification; m != nil {
		names = append(names, m.Want.Class, m.Sent.Class)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// Creation is a disk that is being made.
type Creation struct {
	Progress Progress
	// Provisioned marks a creation that a job asked for. No caller waits to hear
	// of its failure, so it is retried instead of dropped.
	Provisioned bool
	// Places are the topologies to try, in turn, for a provisioned volume.
	Places []Topology
	// Refusals counts the times that a place had no room.
	Refusals int
}

// Expansion is a disk that the provider is to grow.
type Expansion struct {
	Progress Progress
	// Want is the size that was last asked for, and Sent the one in the last call.
	Want, Sent int64
}

// Growth is the node step of an expansion. It waits until the volume is mounted.
type Growth struct {
	Progress Progress
	Size     int64
	// Grown lists the nodes that have done it.
	Grown []NodeID
}

// Modification is a change of mutable parameters that is under way.
type Modification struct {
	Progress Progress
	// Want is the target that was last asked for, and Sent the one in the last call.
	Want, Sent ModifyTarget
	// Superseded is true if Want has changed since that call.
	Superseded bool
	// MaybeApplied is true if a call may have taken effect, and its repeat then failed.
	// The next target is sent even if it equals the confirmed values.
	MaybeApplied bool `codec:"Unsure"`
}

// ModifyTarget is a set of mutable parameters, or a class that supplies them.
// Keys that it leaves out keep their values.
type ModifyTarget struct {
	Parameters map[string]string
	Class      string
}

// ModifyStatus says how a modification is doing.
type ModifyStatus string

// The statuses of a modification.
const (
	ModifyPending    ModifyStatus = "pending"
	ModifyInProgress ModifyStatus = "in-progress"
	ModifyInfeasible ModifyStatus = "infeasible"
)

// Status says how the modification is doing.
func (m *Modification) Status() ModifyStatus {
	switch p := m.Progress; {
	case p.Failure != nil && p.Failure.Err.Class == errs.Infeasible:
		return ModifyInfeasible
	case p.Unsettled() || p.Failure != nil:
		return ModifyInProgress
	}
	return ModifyPending
}

// Deletion marks a volume that is to be deleted at the provider.
type Deletion struct {
	Progress Progress
	// Deferred marks wait for the last release, and are retried until they succeed.
	Deferred bool
	// Secrets came with the request, and go over the volume's own.
	Secrets Secrets
}
