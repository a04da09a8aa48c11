package state

import (
	"cmp"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// PutVolume creates, registers or updates a volume.
type PutVolume struct{ Order structs.VolumeOrder }

func (c *PutVolume) apply(tx *txn) error { return tx.order(c.Order) }

func (tx *txn) order(order structs.VolumeOrder) error {
	old, v, err := tx.Preview(order, tx.now)
	if err != nil || !tx.putVolume(v) {
		return err
	}
	if old != nil {
		tx.record(v.Key(), structs.VolumeEvent{Kind: structs.EventUpdated, Detail: strings.Join(old.Spec.Diff(v.Spec), "; ")})
		tx.retryAttachmentsNow(v.Key())
	} else if !order.Create {
		tx.forgetFormerDisk(v.Key())
		tx.takeRemembered(v)
		tx.record(v.Key(), structs.VolumeEvent{Kind: structs.EventRegistered})
	}
	return nil
}

// Preview returns the volume's row before and after the order, without writing
// it. The first is nil for a new volume; both are the same if nothing changes.
func (s *Snapshot) Preview(order structs.VolumeOrder, now time.Time) (before, after *structs.Volume, err error) {
	k, class := order.Spec.Key(), s.Class(order.Spec.Class)
	if before = s.Volume(k); before.Vacant() {
		// Whoever makes or registers the volume by hand has given up on its restore.
		if err := before.MustBeSettled(); err != nil {
			return nil, nil, err
		}
		before = nil
	}
	if before != nil {
		after, err = s.withFlagsAgain(before, order.Spec.Settings.MountOptions.Flags, nil).Edit(order, class, s.capabilitiesInUse(k), now)
	} else {
		after, err = structs.NewVolume(order, class, now)
	}
	if err != nil || after == before {
		return before, after, err
	}
	if err := cmp.Or(before.MustBeSettled(), s.needNamespace(k.Namespace)); err != nil {
		return nil, nil, err
	}
	if order.Provisioned && after.IsNew() {
		after = s.withUnspentName(after)
	}
	if s.Plugin(after.Plugin) == nil {
		return nil, nil, errs.Errorf(errs.Invalid, "plugin_id: there is no CSI plugin named %q", after.Plugin)
	}
	if err := s.own(before, after, order.Caller); err != nil {
		return nil, nil, err
	}
	if after.IsNew() && s.Plugin(after.Plugin).OnNodeDisks() {
		if err := s.placeInFolder(before, after); err != nil {
			return nil, nil, err
		}
	}
	if !order.Caller.MaySteer() {
		if after, err = after.Steer(s.steeringKey(before, after)); err != nil {
			return nil, nil, err
		}
	}
	return before, after, cmp.Or(s.checkUnique(after), s.checkLeftoverSnapshots(after))
}

// checkUnique keeps one disk to one record. It names the other only within the same namespace.
func (s *Snapshot) checkUnique(v *structs.Volume) error {
	taken := func(field, value string, other *structs.Volume) error {
		switch {
		case other == nil || other.Key() == v.Key():
			return nil
		case other.Spec.Namespace != v.Spec.Namespace:
			return errs.Errorf(errs.Conflict, "%s %q already belongs to a volume in another namespace", field, value)
		}
		return errs.Errorf(errs.Conflict, "%s %q already belongs to volume %q", field, value, other.Spec.ID)
	}
	if err := taken("id", v.Spec.ID, volumes.first(s, "bound", volumeKey(v.Key()))); err != nil {
		return err
	}
	if v.Created {
		if err := taken("name", v.Spec.Name, volumes.first(s, "name", keyOf(string(v.Plugin), v.DiskName()))); err != nil {
			return err
		}
	}
	mayShare := s.Format() > 1 && s.Plugin(v.Plugin).MountsByContext()
	for other := range s.VolumesByExternalID(v.Plugin, v.ExternalID) {
		if err := taken("external_id", v.ExternalID, other); err != nil && (!mayShare || !v.IsOtherShare(other)) {
			return err
		}
	}
	return nil
}

// ExpandVolume sets the size that a volume is to have.
type ExpandVolume struct {
	Volume structs.VolumeKey
	Size   int64
}

func (c *ExpandVolume) apply(tx *txn) error {
	return tx.changeVolume(c.Volume, func(v *structs.Volume) (*structs.Volume, error) { return v.Resize(c.Size, tx.now) })
}

// ModifyVolume sets the mutable parameters that a volume is to have.
type ModifyVolume struct {
	Volume structs.VolumeKey
	Target structs.ModifyTarget
	Caller structs.Caller `codec:",omitempty" since:"2,optional"`
}

func (c *ModifyVolume) apply(tx *txn) error {
	return tx.changeVolume(c.Volume, func(v *structs.Volume) (*structs.Volume, error) { return c.Retargeted(&tx.Snapshot, v, tx.now) })
}

// Retargeted returns the volume as the command would leave it.
func (c *ModifyVolume) Retargeted(s *Snapshot, v *structs.Volume, now time.Time) (*structs.Volume, error) {
	if err := v.MustBeSettled(); err != nil && (c.Target.Class != "" || len(c.Target.Parameters) > 0) {
		return nil, err
	}
	class := s.Class(c.Target.Class)
	if class != nil {
		if err := class.Accepts(v.Plugin); err != nil {
			return nil, err
		}
	}
	v, err := steer(v, c.Caller, structs.SteeringParameter(c.Target.Parameters, v.Mutable, v.Origin, s.Class(v.Class), class))
	if err != nil {
		return nil, err
	}
	return v.Retarget(c.Target, now)
}

func (tx *txn) changeVolume(k structs.VolumeKey, change func(*structs.Volume) (*structs.Volume, error)) error {
	v, err := tx.NeedVolume(k)
	if err != nil {
		return err
	}
	if v, err = change(v); err != nil {
		return err
	}
	tx.putVolume(v)
	return nil
}

// bind takes a volume from the pool for a source name that has none.
func (tx *txn) bind(k structs.VolumeKey, source string) error {
	v := tx.Volume(k)
	if v == nil || tx.Source(structs.VolumeKey{Namespace: k.Namespace, ID: source}) != nil {
		return errs.Errorf(errs.Stale, "volume %s cannot be bound as %q", k, source)
	}
	v, err := v.Bind(source)
	if err != nil {
		return err
	}
	tx.putVolume(v)
	tx.record(k, structs.VolumeEvent{Kind: structs.EventBound, Detail: "as " + source})
	return nil
}
