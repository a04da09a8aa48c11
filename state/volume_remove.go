package state

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// maxNamed bounds the holders that a refusal names.
const maxNamed = 5

// CheckUnused returns an errs.Conflict that names the holders, if the volume has a claim or an attachment.
func (s *Snapshot) CheckUnused(k structs.VolumeKey) error {
	var users []string
	for claim := range s.Claims(k) {
		if len(users) == maxNamed {
			users = append(users, "and more")
			break
		}
		users = append(users, claim.Describe())
	}
	if len(users) > 0 {
		return errs.Errorf(errs.Conflict, "volume in use: %q is claimed by %s", k.ID, strings.Join(users, ", "))
	}
	if a := firstOf(s.Attachments(k)); a != nil {
		return errs.Errorf(errs.Conflict, "volume in use: %q is not yet detached from node %s", k.ID, a.Node.Short())
	}
	return nil
}

// CopyInProgress returns an errs.Conflict while a snapshot or a clone is being
// made from the volume: those may have to be replayed.
func (s *Snapshot) CopyInProgress(v *structs.Volume) error {
	for _, snapshot := range s.unfinishedOf(v.Key()) {
		if snapshot.Step() == structs.StepSnapshot {
			return errs.Errorf(errs.Conflict, "volume in use: snapshot %q of %q is still being taken", snapshot.Key.Name, v.Spec.ID)
		}
	}
	if v.ExternalID != "" && s.beingCopied(v.Plugin, structs.ContentSource{VolumeID: v.ExternalID}) {
		return errs.Errorf(errs.Conflict, "volume in use: %q is still being cloned", v.Spec.ID)
	}
	return nil
}

func (s *Snapshot) beingCopied(plugin structs.PluginID, source structs.ContentSource) bool {
	return volumes.first(s, "source", sourceKey(plugin, source)) != nil
}

func sourceKey(plugin structs.PluginID, source structs.ContentSource) key {
	return keyOf(string(plugin), source.SnapshotID, source.VolumeID)
}

// DeleteVolume marks a volume to be deleted at the provider. Unless it is deferred, the volume must be unused.
type DeleteVolume struct {
	Volume   structs.VolumeKey
	Deferred bool
	Secrets  structs.Secrets
	Caller   structs.Caller `codec:",omitempty" since:"2,optional"`
}

// Target returns the volume to delete, if the caller may have that done.
func (c *DeleteVolume) Target(s *Snapshot) (*structs.Volume, error) {
	v, err := s.NeedVolume(c.Volume)
	if err != nil {
		return nil, err
	}
	left := slices.Collect(provenances.list(s, primary, objectKey(v.Plugin, structs.ObjectDisk, v.ExternalID)))
	if v.ExternalID != "" && (s.VolumeByExternalID(v.Plugin, v.ExternalID) == nil || anyOthers(c.Volume.Namespace, left) || slices.ContainsFunc(left, v.Provenance().IsOtherShare)) {
		return nil, errs.Errorf(errs.Conflict, "volume %q shares external_id %q with another volume, so the provider cannot tell which to delete: deregister it", v.Spec.ID, v.ExternalID)
	}
	return steer(v, c.Caller, c.Secrets.SteeringKey())
}

func (c *DeleteVolume) apply(tx *txn) error {
	v, err := c.Target(&tx.Snapshot)
	if err != nil {
		return err
	}
	tx.putVolume(v)
	if !c.Deferred {
		if err := cmp.Or(tx.CheckUnused(c.Volume), tx.CopyInProgress(v)); err != nil {
			return err
		}
	}
	// Whoever asks for this now has confirmed the deletion, but not that a job may start on the disk meanwhile.
	if v.Hold != nil && !v.Holds(structs.HoldUse) {
		tx.putVolume(tx.heldIfOtherDisk(v.WithHold(nil), v.SourceKey()))
	}
	for waiter := range tx.Waiters(c.Volume) {
		if alloc := tx.Alloc(waiter.Alloc); alloc != nil {
			tx.stopAlloc(alloc, fmt.Sprintf("volume %q is being deleted", v.Spec.ID), false)
		}
	}
	tx.markDeleted(c.Volume, c.Deferred, c.Secrets)
	return nil
}

func (tx *txn) markDeleted(k structs.VolumeKey, deferred bool, secrets structs.Secrets) {
	v := tx.Volume(k)
	if v == nil {
		return
	}
	marked := v.MarkDeleted(deferred, secrets, tx.now)
	if marked == nil {
		tx.removeVolume(v)
		return
	}
	tx.putVolume(marked)
	if v.Deletion == nil {
		tx.record(k, structs.VolumeEvent{Kind: structs.EventMarked})
	}
}

// KeepVolume takes back the mark of a DeleteVolume.
type KeepVolume struct{ Volume structs.VolumeKey }

func (c *KeepVolume) apply(tx *txn) error {
	if err := tx.changeVolume(c.Volume, (*structs.Volume).Unmark); err != nil {
		return err
	}
	if len(tx.changes.Volumes) > 0 {
		tx.record(c.Volume, structs.VolumeEvent{Kind: structs.EventUnmarked})
		if v := tx.Volume(c.Volume); v.Phase() == structs.VolumeReady {
			tx.putVolume(tx.heldIfOtherDisk(v, v.SourceKey()))
		}
	}
	return nil
}

// DeregisterVolume forgets a volume and leaves its disk.
type DeregisterVolume struct {
	Volume structs.VolumeKey
	// Force abandons whatever only the provider could finish.
	Force bool
}

func (c *DeregisterVolume) apply(tx *txn) error {
	v, err := tx.NeedVolume(c.Volume)
	if err != nil {
		return err
	}
	if c.Force {
		err = tx.abandon(c.Volume, "")
	} else {
		err = cmp.Or(tx.CheckUnused(c.Volume), tx.CopyInProgress(v), checkSettled(v), tx.checkNotOvertaken(c.Volume))
	}
	if err != nil {
		return err
	}
	if c.Force {
		for _, snapshot := range tx.unfinishedOf(c.Volume) {
			tx.abandonSnapshot(snapshot)
		}
		intents.remove(tx, &structs.Intent{Volume: c.Volume})
	}
	if v.MayExist() {
		tx.remember(v.Provenance())
	}
	if v.Swapped().Count > 0 {
		// Its name does not lead to it, so a job that provisions the ID would get an empty disk.
		tx.changeFormerDisk(v.SourceKey(), func(d *structs.FormerDisk) { d.Plugin, d.ExternalID = v.Plugin, v.ExternalID })
	}
	tx.removeVolume(v)
	return nil
}

// checkSettled refuses to forget a disk that a call may be making or deleting.
func checkSettled(v *structs.Volume) error {
	switch {
	case v.Creation != nil && v.Creation.Progress.Unsettled():
		return errs.Errorf(errs.Conflict, "volume %q may have been made at the provider: delete it or, if that does not end, force its deregistration", v.Spec.ID)
	case v.Deletion != nil && v.Deletion.Progress.Unsettled():
		return errs.Errorf(errs.Conflict, "volume %q is being deleted at the provider", v.Spec.ID)
	}
	return nil
}

// DetachVolume is an operator's wish to be done with an attachment. It only
// drops the back-off, unless it is forced.
type DetachVolume struct {
	Volume structs.VolumeKey
	Node   structs.NodeID
	// Force abandons the attachment with no word from the provider.
	Force bool
}

func (c *DetachVolume) apply(tx *txn) error {
	if _, err := tx.NeedVolume(c.Volume); err != nil {
		return err
	}
	if c.Force {
		return tx.abandon(c.Volume, c.Node)
	}
	if a := tx.Attachment(c.Volume, c.Node); a != nil {
		tx.putAttachment(a.ResetBackoff())
	}
	return nil
}

// abandon removes a volume's claims and attachments on one node, or on all if that is empty.
func (tx *txn) abandon(k structs.VolumeKey, node structs.NodeID) error {
	for claim := range tx.Claims(k) {
		if node != "" && claim.Node != node {
			continue
		}
		if err := claim.Abandon(); err != nil {
			return err
		}
		tx.removeClaim(claim)
	}
	for a := range tx.Attachments(k) {
		if node == "" || a.Node == node {
			tx.removeAttachment(a)
			tx.record(k, structs.VolumeEvent{Kind: structs.EventAbandoned, Node: a.Node})
		}
	}
	if intent := tx.Intent(k); intent != nil && intent.Node == node {
		intents.remove(tx, intent)
	}
	return nil
}
