package state

import "github.com/pannier-io/pannier/structs"

// ConfirmVolume is an operator's word that what waits for one may go on: the volume's hold and those of its
// snapshots, or a new disk in place of one whose name the provider refuses.
type ConfirmVolume struct{ Volume structs.VolumeKey }

func (c *ConfirmVolume) apply(tx *txn) error {
	for snapshot := range snapshots.list(&tx.Snapshot, "volume", volumeKey(c.Volume)) {
		if snapshot.Group != "" {
			snapshot = tx.VolumeSnapshot(structs.SnapshotKey{Plugin: snapshot.Key.Plugin, Name: snapshot.Group})
		}
		if snapshot.Held {
			confirmed := *snapshot
			confirmed.Held = false
			snapshots.put(tx, &confirmed)
		}
	}
	v, err := tx.NeedVolume(c.Volume)
	switch {
	case err != nil && len(tx.changes.Snapshots) == 0:
		return err
	case err != nil:
	case v.Vacant() && v.Swapped().Replacement == "":
		tx.removeVolume(v)
	case v.Holds(structs.HoldUse):
		tx.putVolume(v.WithHold(nil))
		tx.forgetFormerDisk(v.SourceKey())
	case v.Hold != nil:
		tx.putVolume(tx.heldIfOtherDisk(v.WithHold(nil), v.SourceKey()))
	case v.NameRefused():
		tx.putVolume(v.WithNextName(tx.ClusterID()))
	}
	if len(tx.changes.Volumes)+len(tx.changes.Snapshots) > 0 {
		tx.record(c.Volume, structs.VolumeEvent{Kind: structs.EventConfirmed})
	}
	return nil
}
