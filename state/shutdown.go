package state

import (
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// BeginShutdown records an agent's word that its machine is going down. It is a forced drain that the machine's return undoes.
type BeginShutdown struct {
	Node structs.NodeID
	Run  string
}

func (c *BeginShutdown) apply(tx *txn) error {
	old, err := tx.needNode(c.Node)
	switch {
	case err != nil || old.ShutdownRun == c.Run:
		return err
	case !old.RunBy(c.Run):
		return errs.Errorf(errs.Stale, "another agent has registered as node %s", c.Node.Short())
	}
	node := tx.nodeEvent(old, "Cluster", "Node is shutting down")
	node.ShutdownRun = c.Run
	if old.Drain != nil {
		// An operator's drain stays theirs, and has only run out of time.
		node.Drain = new(*old.Drain)
		node.Drain.Deadline = -1
	} else {
		node.Drain = &structs.Drain{Deadline: -1, Shutdown: true, StartedAt: tx.now}
		node.LastDrain = &structs.DrainRecord{Status: structs.DrainRunning, StartedAt: tx.now, UpdatedAt: tx.now, Meta: map[string]string{"message": "the machine is going down"}}
	}
	nodes.put(tx, node)
	return nil
}

// endShutdown returns the node as it is once the run of an agent has registered.
func (tx *txn) endShutdown(old *structs.Node, run string) *structs.Node {
	if old.ShutdownRun == "" || old.ShutdownRun == run {
		return old
	}
	node := *old
	if node.ShutdownRun = ""; node.Drain != nil && node.Drain.Shutdown {
		return tx.endDrain(&node, structs.DrainCanceled)
	}
	return &node
}
