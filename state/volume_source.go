package state

import (
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// ContentSource returns the provider's ID of what a new volume is to be filled
// from. A name that Pannier does not know is taken for the provider's own.
func (s *Snapshot) ContentSource(v *structs.Volume) (source structs.ContentSource, err error) {
	switch {
	case v.Spec.SnapshotID != "":
		source.SnapshotID, err = s.snapshotSource(v)
	case v.Spec.CloneID != "":
		source.VolumeID, err = s.cloneSource(v)
	}
	return source, err
}

func (s *Snapshot) snapshotSource(v *structs.Volume) (string, error) {
	name := v.Spec.SnapshotID
	snapshot, err := s.findSnapshot(v.Spec.Namespace, v.Plugin, name)
	switch {
	case err != nil:
		return "", errs.Errorf(errs.Invalid, "snapshot_id: %v", err)
	case snapshot == nil:
		return name, nil
	case snapshot.IsGroup():
		return "", errs.Errorf(errs.Invalid, "snapshot_id: %q is a group snapshot: name one of its members, such as %q", name, structs.MemberName(name, 0))
	case snapshot.Phase != structs.SnapshotReady && (!snapshot.Held || !snapshot.Provider.Ready):
		return "", errs.Errorf(errs.Conflict, "snapshot_id: snapshot %q is %s", name, snapshot.Phase)
	}
	return snapshot.Provider.ExternalID, nil
}

func (s *Snapshot) cloneSource(v *structs.Volume) (string, error) {
	name := v.Spec.CloneID
	source := s.Source(structs.VolumeKey{Namespace: v.Spec.Namespace, ID: name})
	if source == nil || source.Key() == v.Key() {
		source = firstOf(s.VolumesByExternalID(v.Plugin, name))
	}
	switch {
	case source == nil:
		return name, nil
	case source.Spec.Namespace != v.Spec.Namespace:
		return "", errs.Errorf(errs.Invalid, "clone_id: volume %q not found in namespace %q", name, v.Spec.Namespace)
	case source.Plugin != v.Plugin:
		return "", errs.Errorf(errs.Invalid, "clone_id: volume %q belongs to plugin %q, not %q", name, source.Plugin, v.Plugin)
	case source.Swapped().Role == structs.RoleFresh:
		return "", source.MustBeSettled()
	case source.Phase() != structs.VolumeReady:
		return "", errs.Errorf(errs.Conflict, "clone_id: volume %q is %s", name, source.Phase())
	}
	return source.ExternalID, nil
}
