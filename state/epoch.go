package state

import (
	"iter"

	"github.com/pannier-io/pannier/structs"
)

// StartEpoch follows the restore of a backup. The world has moved on since, so
// no attachment is taken on trust, and every node has to say what it has mounted.
type StartEpoch struct{}

func (*StartEpoch) apply(tx *txn) error {
	// The backup may be from an epoch older than the last, so counting alone would not do.
	tx.header.Epoch = max(tx.header.Epoch+1, uint64(max(tx.now.UnixNano(), 0)))
	for node := range nodes.all(&tx.Snapshot) {
		unreported := *node
		unreported.Unreported = true
		nodes.put(tx, &unreported)
	}
	for claim := range claims.all(&tx.Snapshot) {
		tx.putClaim(claim.Distrust())
	}
	for a := range attachments.all(&tx.Snapshot) {
		tx.putAttachment(a.Distrust(tx.now))
	}
	return nil
}

// UnreportedNodes lists the nodes that attaches and deletes wait for after a restore.
func (s *Snapshot) UnreportedNodes() iter.Seq[*structs.Node] {
	return nodes.list(s, "unreported", key{})
}

// adoptMounts books the mounts that a node made after the backup, so that they are released in order.
func (tx *txn) adoptMounts(node *structs.Node, mounts []structs.MountReport) {
	for _, mount := range mounts {
		v := tx.volumeOfMount(mount)
		if v == nil {
			continue
		}
		mount.Claim.Volume = v.Key()
		if known := tx.Claim(mount.Claim); known != nil && (known.MayBeMounted() || known.Node != node.ID) {
			continue
		}
		if alloc := tx.Alloc(mount.Claim.Alloc); alloc != nil && alloc.Node == node.ID {
			tx.stopAlloc(alloc, "it was started after the restored backup was taken", true)
		}
		stray := mount.Stray(node, tx.now)
		tx.putClaim(stray)
		if tx.Attachment(stray.Volume, node.ID) == nil {
			a := structs.NewAttachment(stray, tx.now)
			a.Published = tx.Plugin(v.Plugin).Attaches()
			tx.putAttachment(a)
		}
	}
}

// volumeOfMount finds the record of the disk, which a node's word on the volume's ID would not prove.
func (tx *txn) volumeOfMount(mount structs.MountReport) *structs.Volume {
	if mount.ExternalNodeID == "" || structs.ValidateID("allocation", string(mount.Claim.Alloc)) != nil {
		return nil
	}
	return tx.VolumeByExternalID(mount.Plugin, mount.ExternalID)
}

// StopAwaiting gives up on the report of a node that is fenced.
type StopAwaiting struct {
	Node  structs.NodeID
	Rules structs.FenceRules
}

func (c *StopAwaiting) apply(tx *txn) error {
	node := tx.Node(c.Node)
	if node == nil || !node.Unreported {
		return nil
	}
	fence := node.Fence(c.Rules)
	if !fence.Due(tx.now) {
		return structs.Errorf(structs.ErrStale, "node %s is not fenced", c.Node.Short())
	}
	node = tx.nodeEvent(node, "Storage", "No longer waiting for the node's mounts after a restore: "+string(fence.Ground))
	node.Unreported = false
	nodes.put(tx, node)
	return nil
}
