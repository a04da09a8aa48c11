package state

import (
	"fmt"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// BeginAbsence gives an agent leave to stop. Only once it is committed may the agent lengthen its leases.
type BeginAbsence struct {
	Node structs.NodeID
	Run  string
}

func (c *BeginAbsence) apply(tx *txn) error {
	old, err := tx.needNode(c.Node)
	if err != nil {
		return err
	}
	if old.Status == structs.NodeDown || c.Run == "" || old.Machine.Run != c.Run {
		return errs.Errorf(errs.Stale, "node %s is down, or this agent has not registered as it", c.Node.Short())
	}
	node := tx.nodeEvent(old, "Cluster", fmt.Sprintf("Agent stopped, and is expected back within %.0f minutes", structs.MaxAbsence.Minutes()))
	node.Absence = &structs.Absence{Run: c.Run, Since: tx.now}
	nodes.put(tx, node)
	return nil
}

// EndAbsence is a later agent's word that no lease on the node is longer than usual any more.
type EndAbsence struct {
	Node structs.NodeID
	// Absent is the run that had the leave.
	Absent string
}

func (c *EndAbsence) apply(tx *txn) error {
	old, err := tx.needNode(c.Node)
	switch {
	case err != nil || old.Absence == nil || old.Absence.Run != c.Absent:
		return err
	case old.Status == structs.NodeDown || old.Away():
		return errs.Errorf(errs.Stale, "the agent of node %s is not back", c.Node.Short())
	}
	node := *old
	node.Absence = nil
	nodes.put(tx, &node)
	return nil
}

// takeOffIfAway spares an operator who says that a machine is off the wait for an agent that has said goodbye.
func (tx *txn) takeOffIfAway(node *structs.Node) *structs.Node {
	if node.Away() {
		tx.markDown(node, tx.now)
	}
	return tx.Node(node.ID)
}
