package state

import (
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// SetDrain starts a node's drain, or cancels it if Drain is nil.
type SetDrain struct {
	Node  structs.NodeID
	Drain *structs.Drain
	// MarkEligible opens the node to work again when a drain is cancelled.
	MarkEligible bool
	Meta         map[string]string
}

func (c *SetDrain) apply(tx *txn) error {
	old, err := tx.needNode(c.Node)
	if err != nil {
		return err
	}
	if c.Drain == nil {
		node := *tx.endDrain(old, structs.DrainCanceled)
		node.Ineligible = node.Ineligible && !c.MarkEligible
		nodes.put(tx, &node)
		return nil
	}
	node := tx.nodeEvent(old, "Drain", "Node drain strategy set")
	c.Drain.StartedAt = tx.now
	node.Drain, node.Ineligible = c.Drain, true
	node.LastDrain = &structs.DrainRecord{Status: structs.DrainRunning, StartedAt: tx.now, UpdatedAt: tx.now, Meta: c.Meta}
	nodes.put(tx, node)
	return nil
}

func (tx *txn) endDrain(node *structs.Node, status structs.DrainStatus) *structs.Node {
	if node.Drain == nil {
		return node
	}
	record := *node.LastDrain
	record.Status, record.UpdatedAt = status, tx.now
	node = tx.nodeEvent(node, "Drain", "Node drain "+string(status))
	node.Drain, node.LastDrain = nil, &record
	return node
}

// FinishDrain records that a drain has nothing left to do. The node stays ineligible.
type FinishDrain struct {
	Node structs.NodeID
	// NodeIndex is the ModifyIndex of the node that this was decided on.
	NodeIndex uint64
}

func (c *FinishDrain) apply(tx *txn) error {
	node := tx.Node(c.Node)
	if node == nil || node.ModifyIndex != c.NodeIndex {
		return errs.Errorf(errs.Stale, "node %s has changed", c.Node.Short())
	}
	if node.Drain != nil && !node.Drain.Shutdown && tx.HasOnlyCopies(node) {
		return errs.Errorf(errs.Stale, "node %s has volumes on its disk", c.Node.Short())
	}
	nodes.put(tx, tx.endDrain(node, structs.DrainComplete))
	return nil
}

// SetEligibility opens or closes a node to new work.
type SetEligibility struct {
	Node     structs.NodeID
	Eligible bool
}

func (c *SetEligibility) apply(tx *txn) error {
	node, err := tx.needNode(c.Node)
	switch {
	case err != nil || node.Ineligible != c.Eligible:
		return err
	case node.Drain != nil:
		return errs.Errorf(errs.Conflict, "node %s is being drained: cancel the drain to make it eligible", c.Node.Short())
	}
	message := "Node marked as ineligible for scheduling"
	if c.Eligible {
		message = "Node marked as eligible for scheduling"
	}
	node = tx.nodeEvent(node, "Cluster", message)
	node.Ineligible = !c.Eligible
	nodes.put(tx, node)
	return nil
}
