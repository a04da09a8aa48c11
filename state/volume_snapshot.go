package state

import (
	"iter"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

var snapshots = &table[structs.Snapshot]{
	id: snapshotTable, name: "snapshots",
	key: func(s *structs.Snapshot) key { return keyOf(string(s.Key.Plugin), s.Key.Name) },
	indexes: map[string]index[structs.Snapshot]{
		"volume": func(s *structs.Snapshot) key { return volumeKey(s.Volume) },
		"external": when(
			func(s *structs.Snapshot) bool { return s.Provider.ExternalID != "" && !s.IsGroup() },
			func(s *structs.Snapshot) key { return keyOf(string(s.Key.Plugin), s.Provider.ExternalID) }),
		"folder": when(
			func(s *structs.Snapshot) bool { return s.Folder() != "" && !s.IsGroup() },
			func(s *structs.Snapshot) key { return keyOf(string(s.Folder())) }),
		"namespace":  func(s *structs.Snapshot) key { return keyOf(string(s.Key.Plugin), s.Volume.Namespace) },
		"unfinished": when(func(s *structs.Snapshot) bool { return s.Step() != "" }, snapshotWorkerKey),
	},
	multiIndexes: map[string]multiIndex[structs.Snapshot]{"unfinished-group": unfinishedGroupKeys},
	stamp: func(s, old *structs.Snapshot, c *Changes) {
		if s.ModifyIndex = c.Index; old == nil {
			s.CreateIndex = c.Index
		}
	},
	log: func(c *Changes) *[]Change[structs.Snapshot] { return &c.Snapshots },
}

func snapshotWorkerKey(s *structs.Snapshot) key { return volumeKey(s.WorkerKey()) }

// VolumeSnapshot returns the record of one snapshot of a volume.
func (s *Snapshot) VolumeSnapshot(k structs.SnapshotKey) *structs.Snapshot {
	return snapshots.get(s, keyOf(string(k.Plugin), k.Name))
}

// VolumeSnapshots lists the records of a plugin's snapshots, by name.
func (s *Snapshot) VolumeSnapshots(plugin structs.PluginID) iter.Seq[*structs.Snapshot] {
	return snapshots.list(s, primary, keyOf(string(plugin)))
}

// SnapshotByExternalID returns the record of a provider's snapshot.
func (s *Snapshot) SnapshotByExternalID(plugin structs.PluginID, id string) *structs.Snapshot {
	return snapshots.first(s, "external", keyOf(string(plugin), id))
}

// UnfinishedSnapshots lists the snapshots that need a call from a volume's worker.
func (s *Snapshot) UnfinishedSnapshots(k structs.VolumeKey) iter.Seq[*structs.Snapshot] {
	return snapshots.list(s, "unfinished", volumeKey(k))
}

// findSnapshot returns the record that a user means by Pannier's name or the
// provider's ID: nil if there is none, and an error if it is another namespace's.
func (s *Snapshot) findSnapshot(namespace string, plugin structs.PluginID, nameOrID string) (*structs.Snapshot, error) {
	found := s.SnapshotByExternalID(plugin, nameOrID)
	if found == nil {
		found = s.VolumeSnapshot(structs.SnapshotKey{Plugin: plugin, Name: nameOrID})
	}
	if found != nil && found.Volume.Namespace != namespace {
		return nil, errs.Errorf(errs.NotFound, "snapshot %.140q not found in namespace %q", nameOrID, namespace)
	}
	return found, nil
}

// snapshotToDelete is findSnapshot, with a new record for a snapshot that Pannier
// did not take, and a worker key of its own for one that has outlived its volume.
func (s *Snapshot) snapshotToDelete(namespace string, plugin structs.PluginID, nameOrID string) (*structs.Snapshot, error) {
	found, err := s.findSnapshot(namespace, plugin, nameOrID)
	switch {
	case err != nil:
		return nil, err
	case found == nil:
		return structs.ForeignSnapshot(namespace, plugin, nameOrID)
	case found.Group != "":
		return nil, errs.Errorf(errs.Conflict, "snapshot %q is a member of group snapshot %q, and goes only with that", nameOrID, found.Group)
	case found.Step() == "" && !found.Of(s.Volume(found.Volume)):
		orphan := *found
		orphan.Orphan = true
		return &orphan, nil
	}
	return found, nil
}

// checkLeftoverSnapshots keeps a worker to one plugin: a new volume's ID may have left snapshots behind.
func (s *Snapshot) checkLeftoverSnapshots(v *structs.Volume) error {
	for snapshot := range s.UnfinishedSnapshots(v.Key()) {
		if snapshot.Key.Plugin != v.Plugin {
			return errs.Errorf(errs.Conflict, "plugin %q is still deleting snapshot %q of an earlier volume %q", snapshot.Key.Plugin, snapshot.Key.Name, v.Spec.ID)
		}
	}
	return nil
}

// replaceSnapshot writes the snapshot's next row, or removes it if that is nil.
func (tx *txn) replaceSnapshot(old, next *structs.Snapshot) {
	if next == nil {
		tx.removeSnapshot(old)
		return
	}
	snapshots.put(tx, next)
	for _, member := range tx.GroupMembers(next) {
		snapshots.put(tx, member.Following(next))
	}
}

func (tx *txn) removeSnapshot(s *structs.Snapshot) {
	for _, member := range tx.GroupMembers(s) {
		snapshots.remove(tx, member)
	}
	snapshots.remove(tx, s)
	tx.plugins.add(s.Key.Plugin)
}

// CreateSnapshot asks for a snapshot of a volume. A repeat of the request follows the same snapshot.
type CreateSnapshot struct {
	Volume     structs.VolumeKey
	Name       string
	Parameters map[string]string
	Secrets    structs.Secrets
	// Request, if the caller gives one, is the same in each repeat and in no other request.
	Request string         `codec:",omitempty" since:"2,optional"`
	Caller  structs.Caller `codec:",omitempty" since:"2,optional"`
}

// Source returns the volume as the command would leave it, if the caller may take this snapshot of it.
func (c *CreateSnapshot) Source(s *Snapshot) (*structs.Volume, error) {
	v, err := s.NeedVolume(c.Volume)
	if err != nil {
		return nil, err
	}
	key := c.Secrets.SteeringKey()
	if len(c.Parameters) > 0 {
		key = "parameters"
	}
	if anyOthers(c.Volume.Namespace, slices.Collect(s.rememberedByName(v.Plugin, structs.ObjectSnapshot, c.Name))) {
		return nil, errs.Errorf(errs.Conflict, "snapshot name %.140q is taken by a snapshot of another volume", c.Name)
	}
	if err := s.CheckAccess(c.Caller, c.Volume.Namespace, v.Plugin, structs.ObjectDisk, v.ExternalID); err != nil {
		return nil, err
	}
	return steer(v, c.Caller, key)
}

func (c *CreateSnapshot) apply(tx *txn) error {
	v, err := c.Source(&tx.Snapshot)
	if err != nil {
		return err
	}
	tx.putVolume(v)
	snapshot, err := structs.NewSnapshot(v, c.Name, c.Parameters, c.Secrets, tx.now)
	if err != nil {
		return err
	}
	if c.Request != "" {
		if err := structs.ValidateID("RequestID", c.Request); err != nil {
			return err
		}
	}
	switch old := tx.VolumeSnapshot(snapshot.Key); {
	case old == nil:
		if snapshot.Request = c.Request; tx.Format() > 1 {
			snapshot.SoleClass, snapshot.ClassSecrets = v.SoleClass(), v.Origin.HasCredentials()
		}
		snapshots.put(tx, snapshot)
	case !old.Of(v) || old.Group != "":
		return errs.Errorf(errs.Conflict, "snapshot name %q is taken by a snapshot of another volume", c.Name)
	case old.Phase == structs.SnapshotDeleting:
		return errs.Errorf(errs.Conflict, "snapshot %q is being deleted", c.Name)
	case tx.Format() > 1:
		followed, err := old.Follow(c.Request, tx.now)
		if err != nil {
			return err
		}
		snapshots.put(tx, followed)
	}
	return nil
}

// DeleteSnapshot asks for a snapshot to be deleted, whether or not Pannier took it.
type DeleteSnapshot struct {
	Namespace string
	Plugin    structs.PluginID
	// ID is Pannier's name for it or the provider's ID.
	ID      string
	Secrets structs.Secrets
	Caller  structs.Caller `codec:",omitempty" since:"2,optional"`
}

// Target returns the record of the snapshot to delete, if the caller may have that done.
func (c *DeleteSnapshot) Target(s *Snapshot) (*structs.Snapshot, error) {
	snapshot, err := s.snapshotToDelete(c.Namespace, c.Plugin, c.ID)
	switch {
	case err != nil:
		return nil, err
	case snapshot.Foreign:
		return snapshot, s.CheckAccess(c.Caller, c.Namespace, c.Plugin, structs.ObjectSnapshot, snapshot.Provider.ExternalID)
	}
	if err := s.checkNotKept(snapshot); err != nil {
		return nil, err
	}
	v := s.Volume(snapshot.Volume)
	if len(c.Secrets) > 0 && !c.Caller.MaySteer() && (snapshot.ClassSecrets || snapshot.Of(v) && v.Origin.HasCredentials()) {
		return nil, errs.Errorf(errs.Denied, "Permission denied: secrets could send those of the snapshot's class elsewhere, and so need operator:write")
	}
	return snapshot, nil
}

func (c *DeleteSnapshot) apply(tx *txn) error {
	snapshot, err := c.Target(&tx.Snapshot)
	if err != nil {
		return err
	}
	if snapshot.IsGroup() {
		return tx.deleteGroup(snapshot, c.Secrets)
	}
	if err := tx.checkNotBeingCopied(snapshot); err != nil {
		return err
	}
	secrets := tx.SecretsToDelete(snapshot, c.Secrets)
	if v := tx.Volume(snapshot.Volume); snapshot.Of(v) {
		if v, err = steer(v, c.Caller, c.Secrets.SteeringKey()); err != nil {
			return err
		}
		tx.putVolume(v)
		if v.Origin.HasCredentials() && tx.Format() > 1 {
			lent := *snapshot
			lent.ClassSecrets, snapshot = true, &lent
		}
	}
	tx.replaceSnapshot(snapshot, snapshot.MarkDeleted(secrets, tx.now))
	return nil
}

func (s *Snapshot) checkNotBeingCopied(snapshot *structs.Snapshot) error {
	if id := snapshot.Provider.ExternalID; id != "" && s.beingCopied(snapshot.Key.Plugin, structs.ContentSource{SnapshotID: id}) {
		return errs.Errorf(errs.Conflict, "snapshot %q is in use: a volume is still being made from it", snapshot.Key.Name)
	}
	return nil
}

// SecretsToDelete returns what goes over a snapshot's own secrets at its deletion: its source's, and then those given.
func (s *Snapshot) SecretsToDelete(snapshot *structs.Snapshot, given structs.Secrets) structs.Secrets {
	if v := s.Volume(snapshot.Volume); snapshot.Of(v) {
		return structs.Overlay(v.Settings().Secrets, given)
	}
	return given
}
