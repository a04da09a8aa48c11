package structs

import (
	"cmp"
	"fmt"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// VolumeOrder is a request to create or register a volume, or to update it if it exists.
type VolumeOrder struct {
	Spec   VolumeSpec
	Create bool
	// Source is the spec's snapshot or clone, by the provider's ID.
	Source ContentSource
	Caller Caller `codec:",omitempty" since:"2,optional"`

	// Provisioned marks an order from the scheduler. Places are as in Creation, and Owner as in Volume.
	Provisioned bool
	Places      []Topology
	Owner       AllocID
}

// NewVolume returns the first row of a volume. class is the one that the spec names, if that exists.
func NewVolume(order VolumeOrder, class *VolumeClass, now time.Time) (*Volume, error) {
	spec := order.Spec
	if err := cmp.Or(spec.Validate(), checkClass(spec.Class, class, spec.Settings.Plugin)); err != nil {
		return nil, err
	}
	v := &Volume{Spec: spec, Origin: class, Class: spec.Class, Offered: spec.Pool, Owner: order.Owner, CreatedAt: now}
	settings := v.Settings()
	if err := settings.validate(); err != nil {
		return nil, err
	}
	v.Plugin = settings.Plugin

	if !order.Create {
		v.ExternalID, v.Context, v.Topologies = cmp.Or(spec.ExternalID, spec.ID), spec.Context, settings.Topology.Required
		// The disk's own values are unknown, so those of the spec and its class have to be applied.
		return v.Retarget(ModifyTarget{Parameters: settings.MutableParameters}, now)
	}
	if spec.Name == "" {
		return nil, errs.Errorf(errs.Invalid, "name is required to create a volume: the provider knows it by that")
	}
	v.Created, v.Source = true, order.Source
	v.Creation = &Creation{Progress: Progress{Since: now}, Provisioned: order.Provisioned, Places: order.Places}
	return v, nil
}

func checkClass(name string, class *VolumeClass, plugin PluginID) error {
	switch {
	case name == "":
		return nil
	case class == nil:
		return errs.Errorf(errs.Invalid, "class %q does not exist", name)
	}
	return class.Accepts(cmp.Or(plugin, class.Settings.Plugin))
}

// CreateRequest returns the call that makes the volume. It stays the same for
// as long as an earlier one may have succeeded.
func (v *Volume) CreateRequest() *CreateRequest {
	settings := v.Settings()
	if folder := v.Folder(); folder != "" {
		settings.Topology = TopologyRequest{Required: folder.Places(), Preferred: folder.Places()}
	} else if places := v.Creation.Places; len(places) > 0 {
		place := []Topology{places[v.Creation.Refusals%len(places)]}
		settings.Topology = TopologyRequest{Required: place, Preferred: place}
	}
	return &CreateRequest{
		Name: v.DiskName(), CapacityMin: v.Spec.CapacityMin, CapacityMax: v.Spec.CapacityMax,
		Capabilities: v.Spec.Capabilities, MountOptions: settings.MountOptions,
		Parameters: settings.Parameters, MutableParameters: settings.MutableParameters,
		Source: v.Source, Topology: settings.Topology,
	}
}

func (v *Volume) made(disk *ProviderVolume) *Volume {
	next := *v
	next.Creation = nil
	next.ExternalID, next.Context, next.Topologies, next.Capacity = disk.ExternalID, disk.Context, disk.Topologies, disk.Capacity
	next.Mutable = v.Settings().MutableParameters
	next.SourceIgnored = v.Source != ContentSource{} && disk.Source == ContentSource{}
	return &next
}

// Shortfalls says how the disk that the provider made falls short of the spec.
// Such a disk is kept: it may be an older one of the same name, with data on it.
func (v *Volume) Shortfalls() (found []string) {
	if v.Capacity > 0 && v.Capacity < v.Spec.CapacityMin {
		found = append(found, fmt.Sprintf("The provider's disk holds %d bytes, not the %d of capacity_min. Expand it.", v.Capacity, v.Spec.CapacityMin))
	}
	if v.SourceIgnored {
		found = append(found, fmt.Sprintf("The provider did not confirm that it filled the disk from %q. Check its data before you rely on it.", cmp.Or(v.Spec.SnapshotID, v.Spec.CloneID)))
	}
	return found
}

// failCreate keeps the row while a disk may exist, or a job still wants one.
func (v *Volume) failCreate(f *Failure) *Volume {
	c := *v.Creation
	c.Progress = c.Progress.fail(f)
	if f.Answered() && c.Progress.madeNothing() {
		if !c.Provisioned || v.Deletion != nil {
			return nil
		}
		c.Progress.Uncertain = false
		if f.Err.Reason == errs.ReasonNoRoom {
			c.Refusals++
		}
	}
	next := *v
	next.Creation = &c
	return &next
}

// Bind takes the volume from the pool for good, under a provision request's source name.
func (v *Volume) Bind(source string) (*Volume, error) {
	if !v.Offered || v.Phase() != VolumeReady {
		return nil, errs.Errorf(errs.Stale, "volume %s is no longer on offer", v.Key())
	}
	next := *v
	next.Offered, next.BoundAs = false, source
	return &next, nil
}

// Used returns the volume as one that may hold data, and so is neither on offer nor deleted by a retention.
func (v *Volume) Used() *Volume {
	if v.Swapped().Spare {
		v = v.WithSwap(func(s *Swap) { s.Spare = false })
	}
	if v = v.Kept(); !v.Offered {
		return v
	}
	next := *v
	next.Offered = false
	return &next
}
