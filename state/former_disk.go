package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
)

// deletionMemory is how long a deleted disk's name is known to be free. After that, a provider that still refuses it takes an operator.
const deletionMemory = 30 * 24 * time.Hour

var formerDisks = &table[structs.FormerDisk]{
	id: formerDiskTable, name: "former-disks", since: 2,
	key: func(d *structs.FormerDisk) key { return volumeKey(d.Volume) },
	indexes: map[string]index[structs.FormerDisk]{
		"deleted": when(
			func(d *structs.FormerDisk) bool { return d.DeletedNames > 0 },
			func(d *structs.FormerDisk) key { return key{}.ordered(uint64(d.DeletedAt.Unix())) }),
	},
}

// FormerDisk returns what is known of the last disk that the source name meant.
func (s *Snapshot) FormerDisk(k structs.VolumeKey) *structs.FormerDisk {
	return formerDisks.get(s, volumeKey(k))
}

func (tx *txn) changeFormerDisk(k structs.VolumeKey, change func(*structs.FormerDisk)) {
	next := structs.FormerDisk{Volume: k}
	if old := tx.FormerDisk(k); old != nil {
		next = *old
	}
	if change(&next); next.ExternalID == "" && next.DeletedNames == 0 && next.SpentNames == 0 {
		formerDisks.remove(tx, &next)
	} else {
		formerDisks.put(tx, &next)
	}
}

// AwaitedUses returns those of a node's uses that are news: after a restore, the ones that came after the backup.
func (s *Snapshot) AwaitedUses(id structs.NodeID, uses []structs.DiskUse) []structs.DiskUse {
	m, node := s.meta(), s.Node(id)
	return slices.DeleteFunc(slices.Clone(uses), func(use structs.DiskUse) bool {
		return m.RestoreIndex == 0 || node != nil && !node.Unreported || use.Index <= m.BackupIndex && !s.behind(use) || use.ExternalID == "" ||
			cmp.Or(structs.ValidateID("namespace", use.Source.Namespace), structs.ValidateID("source", use.Source.ID)) != nil
	})
}

// adoptUse has a disk detached that the node has used since the backup, and keeps its job from starting on any other.
func (tx *txn) adoptUse(node *structs.Node, use structs.DiskUse) {
	if used := tx.volumeOfMount(use.Source, use.Plugin, use.ExternalID); used != nil {
		if !tx.Awaits(used, node) && tx.Unlocated(used) {
			tx.suspectNode(used, node)
		}
		if used.Holds(structs.HoldOffer) && used.Spec.Namespace == use.Source.Namespace {
			// Whether a job named it or was bound to it, it has left the pool.
			tx.putVolume(used.WithHold(nil))
			if used.Key() == use.Source || tx.bind(used.Key(), use.Source.ID) != nil {
				tx.putVolume(tx.Volume(used.Key()).Used())
			}
		}
	}
	tx.holdForOtherDisk(use)
}

// holdForOtherDisk keeps jobs off a volume whose name has meant another disk since the backup.
func (tx *txn) holdForOtherDisk(use structs.DiskUse) {
	v := tx.Source(use.Source)
	if v != nil && v.Plugin == use.Plugin && v.ExternalID == use.ExternalID {
		return
	}
	if len(tx.Provenances(use.Plugin, structs.ObjectDisk, use.ExternalID)) == 0 {
		tx.remember(&structs.Provenance{Plugin: use.Plugin, Kind: structs.ObjectDisk, ExternalID: use.ExternalID, Namespace: use.Source.Namespace})
	}
	if v.Swapped().At.After(time.Unix(0, int64(tx.header.Epoch))) {
		return // it has been given the disk that someone asked for
	}
	tx.changeFormerDisk(use.Source, func(d *structs.FormerDisk) { d.Plugin, d.ExternalID = use.Plugin, use.ExternalID })
	if v != nil && !v.Holds(structs.HoldDelete) {
		tx.putVolume(tx.heldIfOtherDisk(v, use.Source))
	}
}

func (tx *txn) heldIfOtherDisk(v *structs.Volume, source structs.VolumeKey) *structs.Volume {
	if former := tx.FormerDisk(source); v.ExternalID != "" && former.Differs(v) {
		return v.WithHold(&structs.Hold{Kind: structs.HoldUse, Since: tx.now, Disk: former.ExternalID})
	}
	return v
}

// made returns a volume whose disk has just been made, or found again.
func (tx *txn) made(v *structs.Volume, provisioned bool) *structs.Volume {
	if anySteered(tx.remembered(v.Provenance())) {
		steered := *v
		steered.Steered, v = true, &steered
	}
	tx.forget(v.Provenance())
	if provisioned && v.Deletion == nil {
		v = tx.heldIfOtherDisk(v, v.Key())
	}
	if v.Holds(structs.HoldUse) {
		tx.forgetDeletion(tx.FormerDisk(v.Key()))
	} else if v.Deletion == nil {
		tx.forgetFormerDisk(v.Key())
	}
	return v
}

// rememberDeletion notes that the name of a job's lasting volume has no disk.
func (tx *txn) rememberDeletion(v *structs.Volume) {
	if v.Owner != "" || v.DiskName() != structs.ProviderName(tx.ClusterID(), v.Key(), v.NameGeneration) || tx.Format() == 1 {
		return
	}
	tx.changeFormerDisk(v.Key(), func(d *structs.FormerDisk) { d.DeletedNames, d.DeletedAt = v.NameGeneration+1, tx.now })
	// Each new row takes two old ones along, so the table shrinks with no sweep.
	for range 2 {
		if oldest := formerDisks.first(&tx.Snapshot, "deleted", key{}); tx.now.Sub(oldest.DeletedAt) > deletionMemory {
			tx.forgetDeletion(oldest)
		}
	}
}

func (tx *txn) forgetDeletion(former *structs.FormerDisk) {
	tx.changeFormerDisk(former.Volume, func(d *structs.FormerDisk) { d.DeletedNames, d.DeletedAt = 0, time.Time{} })
}

func (tx *txn) forgetFormerDisk(k structs.VolumeKey) {
	tx.changeFormerDisk(k, func(d *structs.FormerDisk) { *d = structs.FormerDisk{Volume: k, SpentNames: d.SpentNames} })
}
