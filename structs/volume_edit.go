package structs

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// Edit returns the volume after its spec is submitted again: v itself if
// nothing differs. class is the one that the spec names, if that exists, and
// inUse are the capabilities of the volume's claims.
func (v *Volume) Edit(order VolumeOrder, class *VolumeClass, inUse []Capability, now time.Time) (*Volume, error) {
	if err := order.Spec.Validate(); err != nil {
		return nil, err
	}
	order.Spec = v.sinceSwaps(order.Spec)
	if v.Phase() == VolumeCreating && order.Create {
		return v.editCreation(order, class, now)
	}
	spec := v.keepLeftOut(order)
	if err := cmp.Or(v.mustBeReady(), v.checkEdit(spec, inUse)); err != nil {
		return nil, err
	}
	old := v.Spec
	if len(old.Diff(spec)) == 0 && reflect.DeepEqual(old.Host, spec.Host) {
		return v, nil
	}
	next := *v
	next.Spec = spec
	if !maps.Equal(old.Context, spec.Context) {
		next.Context = spec.Context
		if v.Created {
			next.Context = Overlay(spec.Context, v.Context)
		}
	}
	if len(v.Topologies) == 0 && !v.Created {
		next.Topologies = spec.Settings.Topology.Required
	}
	if spec.Pool != old.Pool {
		next.Offered = spec.Pool && v.BoundAs == "" && len(inUse) == 0
	}
	resized, err := next.followCapacity(old, now)
	if err != nil {
		return nil, err
	}
	return resized.followMutable(old, class, now)
}

// editCreation replaces the spec, unless a disk may already have been made from it.
func (v *Volume) editCreation(order VolumeOrder, class *VolumeClass, now time.Time) (*Volume, error) {
	spec := v.keepLeftOut(order)
	sameButSecrets := spec
	sameButSecrets.Settings.Secrets, sameButSecrets.Settings.SecretsFrom = v.Spec.Settings.Secrets, v.Spec.Settings.SecretsFrom
	switch {
	case order.Provisioned && !v.Creation.Progress.Unsettled() && v.Owner == "":
		// A job's order is made afresh even if only its topologies differ.
	case len(v.Spec.Diff(spec)) == 0:
		return v, nil
	case len(v.Spec.Diff(sameButSecrets)) == 0:
		next, c := *v, *v.Creation
		c.Progress = c.Progress.resetBackoff()
		next.Spec, next.Creation = spec, &c
		return &next, nil
	case v.Creation.Progress.Unsettled() || v.Owner != "":
		return nil, errs.Errorf(errs.Conflict, "volume %q is still being created from another spec: wait for that, or delete it first", v.Spec.ID)
	}
	return NewVolume(order, class, now)
}

// keepLeftOut fills in what a spec may omit without losing it.
func (v *Volume) keepLeftOut(order VolumeOrder) VolumeSpec {
	spec, old := order.Spec, v.Spec
	spec.Name, spec.Class = cmp.Or(spec.Name, old.Name), cmp.Or(spec.Class, old.Class)
	spec.Host = cmp.Or(spec.Host, old.Host)
	spec.SnapshotID, spec.CloneID = cmp.Or(spec.SnapshotID, old.SnapshotID), cmp.Or(spec.CloneID, old.CloneID)
	if order.Create || spec.ExternalID == "" || spec.ExternalID == v.ExternalID {
		spec.ExternalID = old.ExternalID
	}
	if len(spec.Context) == 0 || maps.Equal(spec.Context, v.Context) {
		spec.Context = old.Context
	}
	settings := &spec.Settings
	if settings.Plugin == "" || settings.Plugin == v.Plugin {
		settings.Plugin = old.Settings.Plugin
	}
	if len(settings.Parameters) == 0 || maps.Equal(settings.Parameters, v.Settings().Parameters) {
		settings.Parameters = old.Settings.Parameters
	}
	if settings.Topology.IsZero() || settings.Topology.Equal(v.Settings().Topology) {
		settings.Topology = old.Settings.Topology
	}
	settings.KeepHidden(old.Settings)
	return spec
}

// KeepHidden takes from old what no reply shows, unless s gives it anew. So
// settings that are read from the API and written back lose nothing.
func (s *VolumeSettings) KeepHidden(old VolumeSettings) {
	if len(s.Secrets) == 0 {
		s.Secrets, s.SecretsFrom = old.Secrets, old.SecretsFrom
	}
	if slices.Equal(s.MountOptions.Flags, MountFlags{Redacted}) {
		s.MountOptions.Flags = old.MountOptions.Flags
	}
}

func (v *Volume) checkEdit(spec VolumeSpec, inUse []Capability) error {
	old := v.Spec
	for _, field := range []struct {
		key     string
		changed bool
	}{
		{"plugin_id", spec.Settings.Plugin != old.Settings.Plugin},
		{"external_id", spec.ExternalID != old.ExternalID},
		{"name", v.Created && spec.Name != old.Name},
		{"snapshot_id", spec.SnapshotID != old.SnapshotID},
		{"clone_id", spec.CloneID != old.CloneID},
		{"parameters", !maps.Equal(spec.Settings.Parameters, old.Settings.Parameters)},
		{"topology_request", (v.Created || len(v.Topologies) > 0) && !spec.Settings.Topology.Equal(old.Settings.Topology)},
	} {
		if field.changed {
			return errs.Errorf(errs.Invalid, "%s of volume %q cannot be changed", field.key, old.ID)
		}
	}
	for _, capability := range inUse {
		if !slices.Contains(spec.Capabilities, capability) {
			return errs.Errorf(errs.Conflict, "capability (%s) of volume %q is in use and cannot be removed", capability, old.ID)
		}
	}
	if spec.CapacityMax != old.CapacityMax && spec.CapacityMax > 0 && spec.CapacityMax < v.leastSize() {
		return errs.Errorf(errs.Invalid, "capacity_max is %s, but volume %q cannot shrink from %s", FormatSize(spec.CapacityMax), old.ID, FormatSize(v.leastSize()))
	}
	return nil
}

// followCapacity grows the volume to a raised minimum. A lowered one only takes back growth that has not happened.
func (v *Volume) followCapacity(old VolumeSpec, now time.Time) (*Volume, error) {
	size := max(v.Spec.CapacityMin, v.Capacity)
	lowered := v.Spec.CapacityMin < old.CapacityMin
	if v.Spec.CapacityMin == old.CapacityMin || size == 0 || lowered && v.WantedSize() == 0 {
		return v, nil
	}
	return v.Resize(size, now)
}

func (v *Volume) followMutable(old VolumeSpec, class *VolumeClass, now time.Time) (*Volume, error) {
	target := ModifyTarget{Parameters: v.Spec.Settings.MutableParameters}
	if v.Spec.Class != old.Class {
		if err := checkClass(v.Spec.Class, class, v.Plugin); err != nil {
			return nil, err
		}
		target.Class = v.Spec.Class
	} else if maps.Equal(target.Parameters, old.Settings.MutableParameters) {
		return v, nil
	}
	return v.Retarget(target, now)
}

// Diff says, key by key, how another spec of the same volume differs. It shows no secret.
func (s *VolumeSpec) Diff(to VolumeSpec) []string {
	var changes []string
	show := func(key, from, to string) {
		if from != to {
			changes = append(changes, fmt.Sprintf("%s: %s to %s", key, cmp.Or(from, "none"), cmp.Or(to, "none")))
		}
	}
	name := func(key string, same bool) {
		if !same {
			changes = append(changes, key+": changed")
		}
	}
	size := func(bytes int64) string { return fmt.Sprintf("%s (%d bytes)", FormatSize(bytes), bytes) }
	a, b := s.Settings, to.Settings
	show("name", s.Name, to.Name)
	show("plugin_id", string(a.Plugin), string(b.Plugin))
	show("external_id", s.ExternalID, to.ExternalID)
	show("class", s.Class, to.Class)
	show("pool", fmt.Sprint(s.Pool), fmt.Sprint(to.Pool))
	show("snapshot_id", s.SnapshotID, to.SnapshotID)
	show("clone_id", s.CloneID, to.CloneID)
	show("capacity_min", size(s.CapacityMin), size(to.CapacityMin))
	show("capacity_max", size(s.CapacityMax), size(to.CapacityMax))
	show("grow", s.Grow.String(), to.Grow.String())
	show("capability", fmt.Sprint(s.Capabilities), fmt.Sprint(to.Capabilities))
	show("mutable_parameters", formatPairs(a.MutableParameters), formatPairs(b.MutableParameters))
	name("parameters", maps.Equal(a.Parameters, b.Parameters))
	name("context", maps.Equal(s.Context, to.Context))
	name("mount_options", a.MountOptions.Equal(b.MountOptions))
	name("secrets", maps.Equal(a.Secrets, b.Secrets))
	name("secrets_from", reflect.DeepEqual(a.SecretsFrom, b.SecretsFrom))
	name("topology_request", a.Topology.Equal(b.Topology))
	return changes
}
