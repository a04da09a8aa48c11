package structs

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// SwapRole is a volume's part in a replacement. The names are stored.
type SwapRole string

// The roles.
const (
	// RoleTarget is to get a new disk.
	RoleTarget SwapRole = "target"
	// RoleVacant is a target that has no disk. It keeps a job from making an empty one under its ID.
	RoleVacant SwapRole = "vacant"
	// RoleFresh is a new disk, which may be half filled. No job may use it.
	RoleFresh SwapRole = "fresh"
)

// Swap is what a volume has to do with the replacement of disks. Most volumes have none.
type Swap struct {
	// Count is how often the volume's ID has come to mean another disk, last at At.
	Count int
	At    time.Time
	// Earlier are the specs that it had before, without secrets. Users' files still say that.
	Earlier []VolumeSpec

	// Replacement is the ID of the one under way. A vacant or fresh volume keeps its Role if that fails.
	Replacement string
	Role        SwapRole
	// Closed is true while no claim is admitted. Next is the fresh volume that takes over, once that is full.
	Closed bool
	Next   string

	// From is the volume that gave this disk up. It is deleted at KeepUntil, unless that is zero.
	From      string
	KeepUntil time.Time
	// Doubted is true if KeepUntil comes from a restored backup. The disk may have come into use since.
	Doubted bool
	// Spare is true if a move has copied all of its data, and no job has had it since.
	Spare bool
}

// Swapped returns the volume's Swap, or the zero one. The volume may be nil.
func (v *Volume) Swapped() Swap {
	if v == nil || v.Swap == nil {
		return Swap{}
	}
	return *v.Swap
}

// WithSwap returns the volume with its Swap changed.
func (v *Volume) WithSwap(change func(*Swap)) *Volume {
	next, swap := *v, v.Swapped()
	change(&swap)
	if next.Swap = &swap; reflect.ValueOf(swap).IsZero() {
		next.Swap = nil
	}
	return &next
}

// Vacant reports whether the volume, which may be nil, only stands for an ID.
func (v *Volume) Vacant() bool { return v.Swapped().Role == RoleVacant }

// Reopened returns the volume as one that has no part in a replacement.
func (v *Volume) Reopened() *Volume {
	return v.WithSwap(func(s *Swap) { s.Replacement, s.Role, s.Closed, s.Next = "", "", false, "" })
}

// Kept returns the volume as one that no retention deletes.
func (v *Volume) Kept() *Volume {
	if v.Swapped().KeepUntil.IsZero() {
		return v
	}
	return v.WithSwap(func(s *Swap) { s.KeepUntil, s.Doubted = time.Time{}, false })
}

// MustBeSettled refuses a change that a replacement would lose, or that would touch a half-filled disk.
func (v *Volume) MustBeSettled() error {
	switch swap := v.Swapped(); {
	case swap.Role == RoleFresh:
		return errs.Errorf(errs.Conflict, "volume %q is only a new disk for a restore, a verification or a move, and may be half filled", v.Spec.ID)
	case swap.Replacement != "":
		return errs.Errorf(errs.Conflict, "the disk of volume %q is being replaced: wait for that, or cancel it as `volume explain` says", v.Spec.ID)
	}
	return nil
}

// Successor returns a volume that is yet to be made, with the same settings and credentials as v.
func (v *Volume) Successor(spec VolumeSpec, now time.Time) *Volume {
	spec.Class, spec.Settings = v.Spec.Class, v.Spec.Settings
	spec.Settings.MutableParameters = Overlay(spec.Settings.MutableParameters, v.Mutable)
	spec.Settings.Topology = TopologyRequest{}
	return &Volume{
		Spec: spec, Origin: v.Origin, Plugin: v.Plugin, Created: true, Steered: v.Steered, Class: v.Class,
		Creation: &Creation{Progress: Progress{Since: now}}, CreatedAt: now,
	}
}

// VacantVolume returns what stands for an ID until the fresh disk takes it. spec is what the backup says of the volume.
func VacantVolume(id string, spec VolumeSpec, fresh *Volume, now time.Time) *Volume {
	spec.Namespace, spec.ID, spec.Pool = fresh.Spec.Namespace, id, false
	return &Volume{
		Spec: spec, Plugin: fresh.Plugin, Creation: &Creation{Progress: Progress{Since: now}}, Swap: &Swap{Role: RoleVacant}, CreatedAt: now,
	}
}

// maxEarlier bounds the specs that a volume remembers. It keeps the first and the latest.
const maxEarlier = 8

// SwappedFor returns the volume with the fresh one's disk.
func (v *Volume) SwappedFor(fresh *Volume, now time.Time) *Volume {
	next, spec := *fresh, v.Spec
	spec.Name, spec.Class, spec.Settings = cmp.Or(spec.Name, fresh.Spec.Name), fresh.Spec.Class, fresh.Spec.Settings
	spec.ExternalID, spec.Context, spec.SnapshotID, spec.CloneID, spec.Pool = "", nil, "", "", false
	if v.Plugin == fresh.Plugin && v.Spec.Class == spec.Class {
		spec.Settings.MutableParameters = v.Spec.Settings.MutableParameters // without those of `volume modify`
	}
	if spec.CapacityMax < fresh.Size() {
		spec.CapacityMax = 0
	}
	next.Spec, next.ScopedName, next.BoundAs, next.CreatedAt = spec, fresh.DiskName(), v.BoundAs, v.CreatedAt

	was, earlier := v.Spec, v.Swapped().Earlier
	was.Settings.Secrets, was.Settings.SecretsFrom, was.Settings.MountOptions.Flags, was.ExternalID = nil, nil, nil, cmp.Or(was.ExternalID, v.ExternalID)
	if earlier = append(slices.Clone(earlier), was); len(earlier) > maxEarlier {
		earlier = slices.Delete(earlier, 1, 2)
	}
	next.Swap = &Swap{Count: v.Swapped().Count + 1, At: now, Earlier: earlier}
	return &next
}

// SetAside returns the volume's disk as a volume of its own. keep is as in Replacement.
func (v *Volume) SetAside(id string, keep time.Duration, now time.Time) *Volume {
	next := *v
	next.Spec.ID, next.Spec.Pool, next.Offered, next.BoundAs, next.Grown = id, false, false, "", nil
	next.Spec.Host = nil
	if next.Swap = (&Swap{From: v.Spec.ID}); keep > 0 {
		next.Swap.KeepUntil = now.Add(keep)
	}
	if !v.Created {
		next.Spec.ExternalID = v.ExternalID
	}
	if v.Holds(HoldUse) {
		next.Hold = nil // that was about its old ID
	}
	if v.Creation != nil {
		next.Creation = new(*v.Creation)
		next.Creation.Provisioned = false
	}
	return &next
}

// sinceSwaps returns the spec with whatever it says of an earlier disk taken to mean the present one.
func (v *Volume) sinceSwaps(spec VolumeSpec) VolumeSpec {
	now, given := v.Spec, spec
	for _, was := range v.Swapped().Earlier {
		follow(&spec.Name, was.Name == "", now.Name)
		follow(&spec.ExternalID, given.ExternalID == was.ExternalID, now.ExternalID)
		follow(&spec.SnapshotID, given.SnapshotID == was.SnapshotID, now.SnapshotID)
		follow(&spec.CloneID, given.CloneID == was.CloneID, now.CloneID)
		follow(&spec.CapacityMax, given.CapacityMax == was.CapacityMax && given.CapacityMax < v.Size(), now.CapacityMax)
		follow(&spec.Pool, given.Pool == was.Pool, now.Pool)
		follow(&spec.Context, maps.Equal(given.Context, was.Context), now.Context)

		a, b := given.Settings, was.Settings
		follow(&spec.Settings.Parameters, maps.Equal(a.Parameters, b.Parameters), now.Settings.Parameters)
		follow(&spec.Settings.Topology, a.Topology.Equal(b.Topology), now.Settings.Topology)
		otherPlugin := a.Plugin != "" && a.Plugin == b.Plugin && a.Plugin != v.Plugin
		if otherPlugin || given.Class != "" && given.Class == was.Class && given.Class != now.Class {
			// Its secrets and mount options are for another provider, and must not reach this one.
			spec.Class, spec.Settings = now.Class, now.Settings
		}
	}
	return spec
}

func follow[T any](field *T, isEarlier bool, present T) {
	if isEarlier {
		*field = present
	}
}

// MovedTo returns the claim as one on the volume that its disk has become.
func (c *Claim) MovedTo(volume VolumeKey) *Claim {
	next := *c
	next.Volume, next.BoundAs, next.MountedAs = volume, "", cmp.Or(c.MountedAs, c.Volume.ID)
	return &next
}

// MountKey returns the key under which the claim's node may have a mount for it.
func (c *Claim) MountKey() ClaimKey {
	return ClaimKey{VolumeKey{c.Volume.Namespace, cmp.Or(c.MountedAs, c.Volume.ID)}, c.Alloc}
}

// Refitted returns a waiting claim as one for the volume's present disk. instance is that plugin on the claim's node, or nil.
func (c *Claim) Refitted(v *Volume, instance *PluginInstance) *Claim {
	next := *c
	if next.Misplaced = instance == nil || instance.NodeInfo == nil || !instance.NodeInfo.Topology.Reaches(v.Topologies); !next.Misplaced {
		next.Plugin, next.ExternalNodeID = v.Plugin, instance.NodeInfo.ExternalNodeID
	}
	return &next
}
