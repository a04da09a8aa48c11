package state

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
)

// provenances has a row for each disk or snapshot that lost its record and was not deleted.
// A disk that is registered again keeps its row only for its name, which no registration has.
var provenances = &table[structs.Provenance]{
	id: provenanceTable, name: "provenances", since: 2,
	key: func(p *structs.Provenance) key {
		return keyOf(string(p.Plugin), string(p.Kind), p.ExternalID, p.Name, fmt.Sprintf("%q", p.Context))
	},
	indexes: map[string]index[structs.Provenance]{
		"name": when(
			func(p *structs.Provenance) bool { return p.Name != "" },
			func(p *structs.Provenance) key { return objectKey(p.Plugin, p.Kind, p.Name) }),
		"namespace": func(p *structs.Provenance) key { return keyOf(p.Namespace) },
	},
}

func objectKey(plugin structs.PluginID, kind structs.ObjectKind, idOrName string) key {
	return keyOf(string(plugin), string(kind), idOrName)
}

// Provenances says whose the provider's disk or snapshot is, with a record or without. It is
// empty for one that the cluster has never known. Only network shares can have several owners.
func (s *Snapshot) Provenances(plugin structs.PluginID, kind structs.ObjectKind, id string) []*structs.Provenance {
	if id == "" {
		return nil
	}
	found := slices.AppendSeq(s.recorded(plugin, kind, id), provenances.list(s, primary, objectKey(plugin, kind, id)))
	return append(found, s.unanswered(plugin, kind, id)...)
}

func (s *Snapshot) recorded(plugin structs.PluginID, kind structs.ObjectKind, id string) (found []*structs.Provenance) {
	if kind == structs.ObjectDisk {
		for v := range s.VolumesByExternalID(plugin, id) {
			found = append(found, v.Provenance())
		}
	} else if snapshot := s.SnapshotByExternalID(plugin, id); snapshot != nil && !snapshot.Foreign {
		found = append(found, snapshot.Provenance())
	}
	return found
}

// unanswered lists what may have been made under the name, and has no ID yet. Many providers take the name for the ID.
func (s *Snapshot) unanswered(plugin structs.PluginID, kind structs.ObjectKind, name string) []*structs.Provenance {
	found := slices.Collect(s.rememberedByName(plugin, kind, name))
	if v := volumes.first(s, "name", keyOf(string(plugin), name)); v != nil && kind == structs.ObjectDisk {
		found = append(found, v.Provenance())
	}
	return slices.DeleteFunc(found, func(p *structs.Provenance) bool { return p.ExternalID != "" })
}

func (s *Snapshot) rememberedByName(plugin structs.PluginID, kind structs.ObjectKind, name string) iter.Seq[*structs.Provenance] {
	return provenances.list(s, "name", objectKey(plugin, kind, name))
}

// remembered returns the rows that are about the same disk or snapshot.
func (s *Snapshot) remembered(p *structs.Provenance) (found []*structs.Provenance) {
	if p.ExternalID != "" {
		found = slices.Collect(provenances.list(s, primary, objectKey(p.Plugin, p.Kind, p.ExternalID)))
	}
	if s.Plugin(p.Plugin).MountsByContext() {
		found = slices.DeleteFunc(found, p.IsOtherShare)
	}
	named := s.rememberedByName(p.Plugin, p.Kind, cmp.Or(p.Name, p.ExternalID))
	return slices.AppendSeq(found, filter(named, func(row *structs.Provenance) bool { return row.ExternalID == "" }))
}

// RememberedDisks lists the plugin's disks whose ID is known, and that have lost their record.
func (s *Snapshot) RememberedDisks(plugin structs.PluginID) iter.Seq[*structs.Provenance] {
	rows := provenances.list(s, primary, keyOf(string(plugin), string(structs.ObjectDisk)))
	return filter(rows, func(p *structs.Provenance) bool { return p.ExternalID != "" })
}

// remember takes a row that nothing else holds.
func (tx *txn) remember(p *structs.Provenance) {
	if tx.Format() > 1 {
		p.Name = cmp.Or(p.Name, tx.forget(p))
		provenances.put(tx, p)
	}
}

// forget removes the rows about a disk or snapshot, and returns its name if they had one.
func (tx *txn) forget(p *structs.Provenance) (name string) {
	for _, row := range tx.remembered(p) {
		name = cmp.Or(name, row.Name)
		provenances.remove(tx, row)
	}
	return name
}

// takeRemembered makes a disk that has just been registered its volume's namespace's.
func (tx *txn) takeRemembered(v *structs.Volume) {
	p := v.Provenance()
	if p.Name = tx.forget(p); p.Name != "" {
		provenances.put(tx, p)
	}
}

// disown leaves what a deleted namespace has left behind to operators.
func (tx *txn) disown(namespace string) {
	for row := range provenances.list(&tx.Snapshot, "namespace", keyOf(namespace)) {
		next := *row
		next.Namespace = ""
		provenances.put(tx, &next)
	}
}

// unrecordedIn returns what the present state knows of the disks and snapshots of which a backup has no record.
func unrecordedIn(backup, present *Snapshot) (found []*structs.Provenance) {
	add := func(p structs.Provenance) {
		if backup.hasRecordOf(&p) {
			return
		}
		if then, now := backup.Namespace(p.Namespace), present.Namespace(p.Namespace); then != nil && now != nil && then.CreateIndex != now.CreateIndex {
			p.Namespace = "" // the backup's namespace of that name is another
		}
		found = append(found, &p)
	}
	for row := range provenances.all(present) {
		add(*row)
	}
	for v := range filter(volumes.all(present), (*structs.Volume).MayExist) {
		add(*v.Provenance())
	}
	for snapshot := range filter(snapshots.all(present), func(s *structs.Snapshot) bool { return !s.Foreign && !s.IsGroup() }) {
		add(*snapshot.Provenance())
	}
	return found
}

func (s *Snapshot) hasRecordOf(p *structs.Provenance) bool {
	return slices.ContainsFunc(s.recorded(p.Plugin, p.Kind, p.ExternalID), func(record *structs.Provenance) bool {
		return !s.Plugin(p.Plugin).MountsByContext() || !p.IsOtherShare(record)
	})
}

// missingFor is how long a provider's lists must lack a disk before it counts as deleted. One list proves nothing: pages may miss some.
const missingFor = 30 * 24 * time.Hour

// ObserveRemembered records which of the disks that have lost their record a provider's whole list has, and
// which it lacks. Whose a disk was is forgotten once it has been missing for long.
type ObserveRemembered struct {
	Plugin          structs.PluginID
	Listed, Missing []string
}

// Note adds the disk if that it was listed, or was not, is news.
func (c *ObserveRemembered) Note(p *structs.Provenance, listed bool, now time.Time) {
	switch noted := !p.MissingSince.IsZero(); {
	case listed && noted:
		c.Listed = append(c.Listed, p.ExternalID)
	case !listed && (!noted || now.Sub(p.MissingSince) > missingFor):
		c.Missing = append(c.Missing, p.ExternalID)
	}
}

func (c *ObserveRemembered) apply(tx *txn) error {
	for i, id := range slices.Concat(c.Listed, c.Missing) {
		for row := range provenances.list(&tx.Snapshot, primary, objectKey(c.Plugin, structs.ObjectDisk, id)) {
			next := *row
			if next.MissingSince = cmp.Or(row.MissingSince, tx.now); i < len(c.Listed) {
				next.MissingSince = time.Time{}
			} else if tx.now.Sub(next.MissingSince) > missingFor {
				provenances.remove(tx, row)
				continue
			}
			provenances.put(tx, &next)
		}
	}
	return nil
}
