package state

import (
	"iter"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

var volumes = &table[structs.Volume]{
	id: volumeTable, name: "volumes",
	key: func(v *structs.Volume) key { return volumeKey(v.Key()) },
	indexes: map[string]index[structs.Volume]{
		"name": when(
			func(v *structs.Volume) bool { return v.Created },
			func(v *structs.Volume) key { return keyOf(string(v.Plugin), v.DiskName()) }),
		"phase": when(
			func(v *structs.Volume) bool { return v.Phase() != structs.VolumeReady },
			func(v *structs.Volume) key { return keyOf(string(v.Phase())) }),
		"source": when(
			func(v *structs.Volume) bool { return v.Creation != nil && v.Source != structs.ContentSource{} },
			func(v *structs.Volume) key { return sourceKey(v.Plugin, v.Source) }),
		"bound": when(
			func(v *structs.Volume) bool { return v.BoundAs != "" },
			func(v *structs.Volume) key { return keyOf(v.Spec.Namespace, v.BoundAs) }),
		"pool": when(
			func(v *structs.Volume) bool { return v.Offered && v.Phase() == structs.VolumeReady && v.Hold == nil },
			func(v *structs.Volume) key { return keyOf(v.Spec.Namespace, v.Class).ordered(uint64(v.Size())) }),
		"held-offer": when(
			func(v *structs.Volume) bool { return v.Holds(structs.HoldOffer) },
			func(v *structs.Volume) key { return keyOf(v.Spec.Namespace, v.Class) }),
		"unfinished":  when((*structs.Volume).Unfinished, func(*structs.Volume) key { return keyOf("") }),
		"not-growing": when(func(v *structs.Volume) bool { return v.GrowRecord().Stopped != "" }, func(*structs.Volume) key { return keyOf("") }),
		"kept": when(
			func(v *structs.Volume) bool { return !v.Swapped().KeepUntil.IsZero() },
			func(v *structs.Volume) key { return key{}.ordered(uint64(v.Swap.KeepUntil.Unix())) }),
		"folder":    when(func(v *structs.Volume) bool { return v.Folder() != "" }, func(v *structs.Volume) key { return keyOf(string(v.Folder())) }),
		bySource:    sourceIndex(func(v *structs.Volume) *structs.SecretSource { return v.Spec.Settings.SecretsFrom }),
		"host":      when((*structs.Volume).IsHostVolume, func(*structs.Volume) key { return keyOf("") }),
		"host-name": when((*structs.Volume).IsHostVolume, func(v *structs.Volume) key { return keyOf(string(v.Folder()), v.Spec.Host.Name) }),
		"origin": when(
			func(v *structs.Volume) bool { return v.Origin != nil && v.Origin.Name != v.Class },
			func(v *structs.Volume) key { return keyOf(v.Origin.Name) }),
	},
	part:  func(r *volumeRow) **structs.Volume { return &r.volume },
	share: shareVolume,
	multiIndexes: map[string]multiIndex[structs.Volume]{
		"class": func(v *structs.Volume) (keys []key) {
			for _, name := range v.Classes() {
				keys = append(keys, keyOf(name))
			}
			return keys
		},
	},
	stamp: func(v, old *structs.Volume, c *Changes) {
		if v.ModifyIndex, v.ModifiedAt = c.Index, c.At; old != nil {
			v.CreateIndex = old.CreateIndex
		} else if v.Swapped().From == "" { // a disk that is set aside keeps its age
			v.CreateIndex = c.Index
		}
	},
	groupOf: func(v *structs.Volume) (string, string) { return string(v.Plugin), "" },
	log:     func(c *Changes) *[]Change[structs.Volume] { return &c.Volumes },
}

func volumeKey(k structs.VolumeKey) key { return keyOf(k.Namespace, k.ID) }

// Volume returns the volume with exactly that ID.
func (s *Snapshot) Volume(k structs.VolumeKey) *structs.Volume { return volumes.get(s, volumeKey(k)) }

// Source returns the volume that a job means by a source name: the one with that ID, or bound under it.
func (s *Snapshot) Source(k structs.VolumeKey) *structs.Volume {
	if v := s.Volume(k); v != nil {
		return v
	}
	return volumes.first(s, "bound", volumeKey(k))
}

// VolumeByExternalID returns the one record of a provider's disk. It is nil too for an ID that several shares have, as that names no disk.
func (s *Snapshot) VolumeByExternalID(plugin structs.PluginID, id string) (only *structs.Volume) {
	for v := range s.VolumesByExternalID(plugin, id) {
		if only != nil {
			return nil
		}
		only = v
	}
	return only
}

// SharesExternalID reports whether several records have the ID.
func (s *Snapshot) SharesExternalID(plugin structs.PluginID, id string) bool {
	found := 0
	for range s.VolumesByExternalID(plugin, id) {
		if found++; found > 1 {
			break
		}
	}
	return id != "" && found > 1
}

// AttachIsAmbiguous reports whether the volume came to share its ID before its plugin was known to attach.
// The ID names a disk after all, and a detach of one record would take it from the other.
func (s *Snapshot) AttachIsAmbiguous(v *structs.Volume) bool {
	p := s.Plugin(v.Plugin)
	return p != nil && p.Controller != nil && p.Controller.Attach && s.SharesExternalID(v.Plugin, v.ExternalID)
}

// VolumesByExternalID lists the records with the ID. Only network shares have more than one.
func (s *Snapshot) VolumesByExternalID(plugin structs.PluginID, id string) iter.Seq[*structs.Volume] {
	return volumes.selected(s, selection{parts: 2, all: []anyOf{{byExternalID.source(keyOf(string(plugin), id))}}}, just(span{}))
}

// volumeOfMount returns the record of what a node mounted under the source name, or nil.
// The node's word on the name counts only where the external ID says too little.
func (s *Snapshot) volumeOfMount(source structs.VolumeKey, plugin structs.PluginID, id string) *structs.Volume {
	if v := s.Source(source); v != nil && id != "" && v.Plugin == plugin && v.ExternalID == id {
		return v
	}
	return s.VolumeByExternalID(plugin, id)
}

// Volumes lists volumes by namespace and ID.
func (s *Snapshot) Volumes(p Page) iter.Seq[*structs.Volume] {
	return volumes.byName(s, primary, key{}, p)
}

// PooledVolumes lists the volumes on offer in a class and namespace, smallest first.
func (s *Snapshot) PooledVolumes(namespace, class string) iter.Seq[*structs.Volume] {
	return volumes.list(s, "pool", keyOf(namespace, class))
}

// HeldOffer returns a volume that a restored backup has on offer in a class and namespace, and that no operator has confirmed yet.
func (s *Snapshot) HeldOffer(namespace, class string) *structs.Volume {
	return volumes.first(s, "held-offer", keyOf(namespace, class))
}

// Unfinished lists each volume that has work left, of any kind, once. Its cost does not depend on the others.
func (s *Snapshot) Unfinished() []structs.VolumeKey {
	var found queue[structs.VolumeKey]
	for v := range volumes.list(s, "unfinished", key{}) {
		found.add(v.Key())
	}
	for claim := range claims.list(s, "unsettled", key{}) {
		found.add(claim.Volume)
	}
	for a := range attachments.list(s, "need", keyOf(string(structs.NeedNone))) {
		found.add(a.Volume)
	}
	for snapshot := range snapshots.list(s, "unfinished", key{}) {
		found.add(snapshot.WorkerKey())
	}
	return found.items
}

// NeedVolume returns the volume with exactly that ID, or an errs.NotFound.
func (s *Snapshot) NeedVolume(k structs.VolumeKey) (*structs.Volume, error) {
	v := s.Volume(k)
	if v == nil {
		return nil, errs.Errorf(errs.NotFound, "volume not found: %.140q in namespace %.140q", k.ID, k.Namespace)
	}
	return v, nil
}

func (tx *txn) putVolume(v *structs.Volume) bool {
	old := tx.Volume(v.Key())
	if !volumes.put(tx, v) {
		return false
	}
	if old == nil {
		histories.put(tx, &structs.History{Volume: v.Key(), UnusedSince: tx.now})
		return true
	}
	tx.touchClasses(old)
	if old.Phase() != v.Phase() {
		tx.admissible.add(v.Key())
	}
	return true
}

// removeVolume is for a volume with no claim and no attachment.
func (tx *txn) removeVolume(v *structs.Volume) {
	volumes.remove(tx, v)
	histories.remove(tx, &structs.History{Volume: v.Key()})
	if intent := tx.Intent(v.Key()); intent != nil && intent.Snapshot == (structs.SnapshotKey{}) {
		intents.remove(tx, intent)
	}
	tx.touchClasses(v)
	tx.plugins.add(v.Plugin)
}

func (tx *txn) touchClasses(v *structs.Volume) {
	for _, name := range v.Classes() {
		tx.classes.add(name)
	}
}
