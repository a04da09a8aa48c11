package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// StartEpoch follows the restore of a backup. The world has moved on since, so no attachment
// is taken on trust, every node has to say what it has mounted, and nothing is made or deleted unasked.
type StartEpoch struct {
	BackupIndex uint64 `codec:",omitempty" since:"2"`
	// Nodes and Instances are those of the state that is replaced. A node that joined after the backup may have any volume.
	Nodes     []*structs.Node           `codec:",omitempty" since:"2"`
	Instances []*structs.PluginInstance `codec:",omitempty" since:"2"`
	// Unbroken is true if that state follows from the backup's with no restore in between. A node that it lacks has then been purged, or collected.
	Unbroken bool        `codec:",omitempty" since:"2"`
	Access   *KeptAccess `codec:",omitempty" since:"2"`
	// Unrecorded are that state's disks and snapshots of which the backup has no record. They stay their namespaces'.
	Unrecorded []*structs.Provenance `codec:",omitempty" since:"2"`
	// PluginOwners are that state's. They count for the IDs that are nobody's in the backup.
	PluginOwners []*structs.PluginOwner `codec:",omitempty" since:"2"`
	// Swapped are the disks that that state's volumes have been given since the backup.
	Swapped []structs.DiskUse `codec:",omitempty" since:"2"`
	// StateBackups are that state's, if it has them on.
	StateBackups *structs.StateBackups `codec:",omitempty" since:"2"`
}

// NewEpoch returns the command for a backup that is to replace the present state.
func NewEpoch(backup, present *Snapshot) *StartEpoch {
	return &StartEpoch{
		BackupIndex: backup.Index(), Nodes: slices.Collect(nodes.all(present)), Instances: slices.Collect(instances.all(present)),
		Unbroken:   backup.ClusterID() == present.ClusterID() && backup.Epoch() == present.Epoch() && backup.Index() <= present.Index(),
		Access:     accessOf(present),
		Unrecorded: unrecordedIn(backup, present), PluginOwners: slices.Collect(pluginOwners.all(present)),
		Swapped: swappedSince(backup, present), StateBackups: present.StateBackups(),
	}
}

// carryOver takes from the present state which machines there are, and which are down. Drains and eligibility are as the backup has them.
func (c *StartEpoch) carryOver(tx *txn) {
	listed := map[structs.NodeID]bool{}
	for _, present := range c.Nodes {
		listed[present.ID] = true
		node := *cmp.Or(tx.Node(present.ID), present)
		if node.Absence = present.Absence; tx.Node(present.ID) == nil {
			node.Witnesses = nil
		}
		node.Info, node.Machine, node.DisplacedRun, node.AssumedIndex = present.Info, present.Machine, present.DisplacedRun, present.AssumedIndex
		node.OutOfService, node.OnlyInBackup, node.Certified = present.OutOfService, present.OnlyInBackup, present.Certified
		if nodes.put(tx, &node); present.Status == structs.NodeDown {
			tx.markDown(&node, tx.now)
		}
		if present.Status == structs.NodeDown && present.OutOfService {
			tx.loseUnknown(node.ID) // it may be down in the backup too
		}
	}
	for _, present := range c.Instances {
		if present.Role == structs.PluginNode && (present.NodeInfo != nil || tx.Instance(present.Plugin, present.Role, present.Node) == nil) {
			tx.putInstance(new(*present))
		}
	}
	for node := range nodes.all(&tx.Snapshot) {
		switch {
		case listed[node.ID]:
		case c.Unbroken:
			tx.markDown(node, tx.now)
			tx.removeNode(node)
		case tx.Format() > 1:
			nodes.put(tx, tx.onlyInBackup(node))
		}
	}
}

func (tx *txn) onlyInBackup(old *structs.Node) *structs.Node {
	if old.OutOfService {
		// It may have been repaired since, and be at work.
		old = tx.nodeEvent(old, "Cluster", "Node no longer counts as out of service, as a backup was restored")
	}
	node := *old
	node.OutOfService, node.OnlyInBackup = false, true
	return &node
}

func (c *StartEpoch) apply(tx *txn) error {
	// The backup may be from an epoch older than the last, so counting alone would not do.
	tx.header.Epoch = max(tx.header.Epoch+1, uint64(max(tx.now.UnixNano(), 0)))
	tx.header.RestoreIndex, tx.header.BackupIndex = tx.changes.Index, c.BackupIndex
	for _, owner := range c.PluginOwners {
		if tx.PluginOwner(owner.Plugin, tx.now) == nil {
			tx.putPluginOwner(new(*owner))
		}
	}
	tx.endCopiers()
	tx.holdBackups()
	tx.restoreStateBackups(c.StateBackups)
	for node := range nodes.all(&tx.Snapshot) {
		tx.loseSpared(node.ID)
		tx.forgetWitnesses(node.ID)
	}
	c.carryOver(tx)
	c.Access.carryOver(tx)
	for _, p := range c.Unrecorded {
		tx.remember(new(*p))
	}
	s := &tx.Snapshot
	for node := range nodes.all(s) {
		nodes.put(tx, tx.restoredNode(node))
		tx.settleDisconnected(node.ID)
	}
	for a := range attachments.all(s) {
		tx.putAttachment(a.MarkUncertain(tx.now))
	}
	for claim := range claims.all(s) {
		claim = claim.MarkMaybeMounted()
		if tx.putClaim(claim); claim.MayBeMounted() {
			tx.assumeAttached(claim)
		}
	}
	for claim := range claims.all(s) {
		// It waited for a detach from its own node, which cannot come now that it may be mounted.
		if a := tx.Attachment(claim.Volume, claim.Node); claim.State == structs.ClaimTaken && a.Obstructs(claim) {
			tx.stopAlloc(tx.Alloc(claim.Alloc), "its volume was being attached anew when the restored backup was taken", true)
		}
	}
	tx.abandonReplacements()
	for v := range volumes.all(s) {
		tx.putVolume(v.Restored(tx.now))
	}
	for _, use := range c.Swapped {
		tx.holdForOtherDisk(use)
	}
	for snapshot := range snapshots.all(s) {
		snapshots.put(tx, snapshot.Restored())
	}
	// A name that was free then may have a disk by now.
	for former := range formerDisks.list(s, "deleted", key{}) {
		tx.forgetDeletion(former)
	}
	return nil
}

// restoredNode also starts the wait for a down node afresh: it may have been back since the backup was taken.
func (tx *txn) restoredNode(old *structs.Node) *structs.Node {
	node := *old
	node.Unreported, node.UnknownMounts = true, nil
	if node.Status == structs.NodeDown {
		node.StatusSince = tx.now
	}
	return &node
}

// assumeAttached gives a claim that may be mounted the attachment that it would have needed.
func (tx *txn) assumeAttached(claim *structs.Claim) {
	if tx.Attachment(claim.Volume, claim.Node) == nil {
		a := structs.NewAttachment(claim, tx.now)
		a.Published = tx.Plugin(claim.Plugin).Attaches()
		tx.putAttachment(a)
	}
}

// RestoredAt returns when a backup was last restored, or the zero time.
func (s *Snapshot) RestoredAt() time.Time {
	if s.Epoch() == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(s.Epoch())).UTC()
}

// adoptMounts records the mounts that a node made after the backup, so that they are
// released in order. It returns those of disks that have no record.
func (tx *txn) adoptMounts(node *structs.Node, mounts []structs.MountReport) (unknown []structs.MountReport) {
	for _, mount := range mounts {
		if mount.ByName() && tx.Format() > 1 {
			unknown = append(unknown, mount)
		}
		if mount.ExternalNodeID == "" || structs.ValidateID("allocation", string(mount.Claim.Alloc)) != nil {
			continue
		}
		if v := tx.volumeOfMount(mount.Claim.Volume, mount.Plugin, mount.ExternalID); v != nil {
			tx.adoptMount(node, v, mount)
		} else if tx.Format() > 1 && mount.ExternalID != "" {
			unknown = append(unknown, mount)
		}
	}
	return unknown
}

func (tx *txn) adoptMount(node *structs.Node, v *structs.Volume, mount structs.MountReport) {
	mount.Claim.Volume = v.Key()
	if known := tx.Claim(mount.Claim); known != nil && (known.MayBeMounted() || known.Node != node.ID) {
		return
	}
	if alloc := tx.Alloc(mount.Claim.Alloc); alloc != nil && alloc.Node == node.ID {
		tx.stopAlloc(alloc, "it was started after the restored backup was taken", true)
	}
	stray := mount.Stray(node, tx.now)
	tx.putClaim(stray)
	tx.assumeAttached(stray)
}

// StopAwaiting gives up on the report of a node that is fenced. Only logs of format 1 hold it: SearchVolume decides that for each volume.
type StopAwaiting struct {
	Node  structs.NodeID
	Rules structs.FenceRules
}

func (c *StopAwaiting) apply(tx *txn) error {
	node := tx.Node(c.Node)
	if node == nil || !node.Unreported {
		return nil
	}
	fence := node.Fence(nil, c.Rules)
	if !fence.Due(tx.now) {
		return errs.Errorf(errs.Stale, "node %s is not fenced", c.Node.Short())
	}
	node = tx.nodeEvent(node, "Storage", "No longer waiting for the node's mounts after a restore: "+string(fence.Kind))
	node.Unreported = false
	nodes.put(tx, node)
	return nil
}
