package state

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// A group snapshot is a row among the snapshots, with a worker of its own, and takes the same steps as
// any other. Each member is a row too, which takes no step and follows its group.

// GroupMembers returns the members of a group snapshot in the order of its volumes, and none for a single snapshot.
func (s *Snapshot) GroupMembers(group *structs.Snapshot) (members []*structs.Snapshot) {
	for i := range group.Members {
		members = append(members, s.VolumeSnapshot(structs.SnapshotKey{Plugin: group.Key.Plugin, Name: structs.MemberName(group.Key.Name, i)}))
	}
	return members
}

// unfinishedOf returns the snapshots and the group snapshots of a volume that need a call.
func (s *Snapshot) unfinishedOf(k structs.VolumeKey) []*structs.Snapshot {
	return slices.AppendSeq(slices.Collect(s.UnfinishedSnapshots(k)), snapshots.list(s, "unfinished-group", volumeKey(k)))
}

func unfinishedGroupKeys(s *structs.Snapshot) (keys []key) {
	for _, volume := range s.Members {
		if s.Step() != "" {
			keys = append(keys, volumeKey(volume))
		}
	}
	return keys
}

// CanSnapshotTogether reports whether a group snapshot of the volumes would be of one instant while their tasks run.
// The plugin may still refuse.
func (s *Snapshot) CanSnapshotTogether(keys []structs.VolumeKey) bool {
	sources, err := s.needVolumes(keys)
	if err != nil || structs.CheckTogether(sources) != nil {
		return false
	}
	plugin := s.Plugin(sources[0].Plugin)
	// The built-in plugin can hold nothing still but an image's file system.
	unfreezable := func(v *structs.Volume) bool {
		return slices.ContainsFunc(s.Holders(v.Key()), func(c *structs.Claim) bool {
			return v.Context[structs.BuiltInKindKey] != structs.BuiltInImage || c.Access.Capability.AttachmentMode == structs.BlockDevice
		})
	}
	return plugin != nil && plugin.AllowsGroupSnapshots() == nil && (!plugin.IsBuiltIn() || !slices.ContainsFunc(sources, unfreezable))
}

func (s *Snapshot) needVolumes(keys []structs.VolumeKey) (found []*structs.Volume, _ error) {
	for _, k := range keys {
		v, err := s.NeedVolume(k)
		if err != nil {
			return nil, err
		}
		found = append(found, v)
	}
	return found, nil
}

// CreateGroupSnapshot asks for snapshots of some volumes at one instant. A repeat does nothing.
type CreateGroupSnapshot struct {
	Name    string
	Volumes []structs.VolumeKey
}

func (c *CreateGroupSnapshot) apply(tx *txn) error {
	sources, err := tx.needVolumes(c.Volumes)
	if err != nil {
		return err
	}
	group, members, err := structs.NewGroupSnapshot(c.Name, sources, tx.now)
	if err != nil {
		return err
	}
	if old := tx.VolumeSnapshot(group.Key); old != nil && old.Phase != structs.SnapshotDeleting && tx.isGroupOf(old, sources) {
		return nil
	}
	plugin, err := tx.NeedPlugin(group.Key.Plugin)
	if err != nil {
		return err
	}
	if err := plugin.AllowsGroupSnapshots(); err != nil {
		return err
	}
	rows := append(members, group)
	for _, row := range rows {
		left := slices.Collect(tx.rememberedByName(row.Key.Plugin, structs.ObjectSnapshot, row.Key.Name))
		if tx.VolumeSnapshot(row.Key) != nil || anyOthers(row.Volume.Namespace, left) {
			return errs.Errorf(errs.Conflict, "snapshot name %q is taken", row.Key.Name)
		}
	}
	for _, row := range rows {
		snapshots.put(tx, row)
	}
	return nil
}

func (s *Snapshot) isGroupOf(group *structs.Snapshot, sources []*structs.Volume) bool {
	return slices.EqualFunc(s.GroupMembers(group), sources, (*structs.Snapshot).Of)
}

// deleteGroup asks for a group snapshot to be deleted with its members, if there is one.
func (tx *txn) deleteGroup(group *structs.Snapshot, given structs.Secrets) error {
	if group == nil || !group.IsGroup() {
		return nil
	}
	members := tx.GroupMembers(group)
	for _, member := range members {
		if err := tx.checkNotBeingCopied(member); err != nil {
			return err
		}
	}
	tx.replaceSnapshot(group, group.MarkDeleted(tx.SecretsToDelete(members[0], given), tx.now))
	return nil
}

// takeMembers records the provider's snapshots of a group, and reports whether each member has one. It does nothing for a single snapshot.
func (tx *txn) takeMembers(group *structs.Snapshot, made []structs.ProviderSnapshot) (complete bool) {
	complete = true
	for _, member := range tx.GroupMembers(group) {
		i := slices.IndexFunc(made, func(one structs.ProviderSnapshot) bool { return isOfSource(one, member) && one.ExternalID != "" })
		if i < 0 {
			complete = complete && member.Provider.ExternalID != ""
			continue
		}
		next := *member
		next.Provider = made[i]
		next.Provider.ExternalVolumeID = member.Provider.ExternalVolumeID
		snapshots.put(tx, &next)
	}
	return complete
}

// isOfSource ignores case, as some providers' IDs do.
func isOfSource(made structs.ProviderSnapshot, member *structs.Snapshot) bool {
	return strings.EqualFold(made.ExternalVolumeID, member.Provider.ExternalVolumeID)
}

// checkGroupAnswer refuses a group that the provider had under the name already, of other disks.
func (s *Snapshot) checkGroupAnswer(group *structs.Snapshot, made []structs.ProviderSnapshot) (err error) {
	members := s.GroupMembers(group)
	for _, one := range made {
		i := slices.IndexFunc(members, func(member *structs.Snapshot) bool { return isOfSource(one, member) })
		if i < 0 {
			return errs.Errorf(errs.Conflict, "the provider answered with a group snapshot of other disks")
		}
		err = cmp.Or(err, s.checkSnapshotAnswer(members[i], &one))
	}
	return err
}

// withData returns the rows that stand for a snapshot's data at the provider: its members, or else itself.
func (s *Snapshot) withData(snapshot *structs.Snapshot) []*structs.Snapshot {
	if snapshot.IsGroup() {
		return s.GroupMembers(snapshot)
	}
	return []*structs.Snapshot{snapshot}
}

// abandonSnapshot forgets a snapshot that only the provider could finish.
func (tx *txn) abandonSnapshot(snapshot *structs.Snapshot) {
	left := tx.withData(snapshot)
	tx.removeSnapshot(snapshot)
	intents.remove(tx, &structs.Intent{Volume: snapshot.WorkerKey()})
	for _, row := range left {
		tx.remember(row.Provenance())
	}
}
