package state

import (
	"iter"
	"reflect"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

var classes = &table[structs.VolumeClass]{
	id: classTable, name: "classes",
	key: func(c *structs.VolumeClass) key { return keyOf(c.Name) },
	indexes: map[string]index[structs.VolumeClass]{
		"plugin":  func(c *structs.VolumeClass) key { return keyOf(string(c.Settings.Plugin)) },
		bySource:  sourceIndex(func(c *structs.VolumeClass) *structs.SecretSource { return c.Settings.SecretsFrom }),
		"default": when(func(c *structs.VolumeClass) bool { return c.Default }, func(*structs.VolumeClass) key { return keyOf("") }),
	},
	stamp: func(class, old *structs.VolumeClass, c *Changes) {
		if class.CreateIndex, class.ModifyIndex = c.Index, c.Index; old != nil {
			class.CreateIndex = old.CreateIndex
		}
	},
	log: func(c *Changes) *[]Change[structs.VolumeClass] { return &c.Classes },
}

// Class returns one volume class.
func (s *Snapshot) Class(name string) *structs.VolumeClass { return classes.get(s, keyOf(name)) }

// DefaultClass returns the class of provision requests that name none.
func (s *Snapshot) DefaultClass() *structs.VolumeClass { return classes.first(s, "default", keyOf("")) }

// nodeDiskClass stands in for the default class. It has no name, so its volumes have no class.
var nodeDiskClass = &structs.VolumeClass{Settings: structs.VolumeSettings{Plugin: structs.DiskPlugin}}

// ProvisionClass returns the class that a provision block means.
func (s *Snapshot) ProvisionClass(p *workload.Provision) *structs.VolumeClass {
	if p.Class != "" {
		return s.Class(p.Class)
	}
	if class := s.DefaultClass(); class != nil || !s.Plugin(structs.DiskPlugin).OnNodeDisks() {
		return class
	}
	return nodeDiskClass
}

// Classes lists volume classes by name.
func (s *Snapshot) Classes(p Page) iter.Seq[*structs.VolumeClass] { return classes.byID(s, p) }

// classVolumes lists the volumes that name the class, as current or as target.
func (s *Snapshot) classVolumes(name string) iter.Seq[*structs.Volume] {
	return volumes.list(s, "class", keyOf(name))
}

// VolumesWithoutCredentials lists the volumes that came from the class, and are not given its credentials.
func (s *Snapshot) VolumesWithoutCredentials(name string) []*structs.Volume {
	class := s.Class(name)
	if !class.HasCredentials() {
		return nil
	}
	stayed := filter(s.classVolumes(name), func(v *structs.Volume) bool { return v.Class == name && v.GoesWithout(class) })
	moved := filter(volumes.list(s, "origin", keyOf(name)), func(v *structs.Volume) bool { return v.GoesWithout(class) })
	return slices.AppendSeq(slices.Collect(stayed), moved)
}

// TargetClass returns the class that the volume is being moved to, if that exists and fits it.
func (s *Snapshot) TargetClass(v *structs.Volume) *structs.VolumeClass {
	if v.Modification == nil || v.Modification.Want.Class == "" {
		return nil
	}
	if class := s.Class(v.Modification.Want.Class); class != nil && class.Settings.Plugin == v.Plugin {
		return class
	}
	return nil
}

// PutClass adds or replaces a volume class. It takes back a pending deletion.
type PutClass struct{ Class structs.VolumeClass }

func (c *PutClass) apply(tx *txn) error {
	class := &c.Class
	if err := class.Validate(); err != nil {
		return err
	}
	class.Terminating = false
	if old := tx.Class(class.Name); old != nil {
		class.Settings.KeepHidden(old.Settings)
		class.CreateIndex, class.ModifyIndex = old.CreateIndex, old.ModifyIndex
		if reflect.DeepEqual(old, class) {
			return nil
		}
		stranded := func(v *structs.Volume) bool { return v.Plugin == old.Settings.Plugin }
		if old.Settings.Plugin != class.Settings.Plugin && firstOf(filter(tx.classVolumes(class.Name), stranded)) != nil {
			return errs.Errorf(errs.Conflict, "plugin_id of class %q cannot be changed while volumes name it", class.Name)
		}
	}
	if err := tx.checkTrusted(class, tx.now); err != nil {
		return err
	}
	if old := tx.DefaultClass(); class.Default && old != nil && old.Name != class.Name {
		former := *old
		former.Default = false
		classes.put(tx, &former)
	}
	tx.putClass(class)
	return nil
}

func (tx *txn) putClass(class *structs.VolumeClass) {
	classes.put(tx, class)
	// A volume that has moved to another class keeps using this one's credentials.
	for _, by := range []string{"class", "origin"} {
		for v := range volumes.list(&tx.Snapshot, by, keyOf(class.Name)) {
			if v.Plugin == class.Settings.Plugin {
				if v.Origin != nil && v.Origin.Name == class.Name && !v.GoesWithout(class) {
					v = tx.withFlagsAgain(v, nil, class.Settings.MountOptions.Flags)
				}
				tx.putVolume(v.FollowClass(class))
			}
		}
	}
}

// DeleteClass marks a volume class, which goes once no volume names it.
type DeleteClass struct{ Name string }

func (c *DeleteClass) apply(tx *txn) error {
	class := tx.Class(c.Name)
	if class == nil {
		return errs.Errorf(errs.NotFound, "class %.140q not found", c.Name)
	}
	marked := *class
	marked.Terminating, marked.Default = true, false
	classes.put(tx, &marked)
	tx.classes.add(c.Name)
	return nil
}

func (tx *txn) settleClass(name string) {
	if class := tx.Class(name); class != nil && class.Terminating && firstOf(tx.classVolumes(name)) == nil {
		classes.remove(tx, class)
	}
}
