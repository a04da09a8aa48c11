package state

import (
	"iter"
	"slices"
	"time"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/witness"
)

var nodes = &table[structs.Node]{
	id: nodeTable, name: "nodes",
	key: nodeKey,
	indexes: map[string]index[structs.Node]{
		"name":       func(n *structs.Node) key { return keyOf(n.Info.Name) },
		"status":     func(n *structs.Node) key { return keyOf(string(n.Status), n.Info.Name) },
		"pool":       func(n *structs.Node) key { return keyOf(n.Info.Pool) },
		"draining":   when(func(n *structs.Node) bool { return n.Drain != nil }, nodeKey),
		"unreported": when((*structs.Node).OwesReport, nodeKey),
		"folder":     when(func(n *structs.Node) bool { return n.OwnDisk().Folder != "" }, func(n *structs.Node) key { return keyOf(string(n.Disk.Folder)) }),
		"disputed":   when(func(n *structs.Node) bool { return n.OwnDisk().Disputed != "" }, func(n *structs.Node) key { return keyOf(string(n.Disk.Disputed)) }),
		"kill limit": when(func(n *structs.Node) bool { return n.Info.MaxKillTimeout > 0 },
			func(n *structs.Node) key { return key{}.ordered(uint64(n.Info.MaxKillTimeout)) }),
	},
	multiIndexes: map[string]multiIndex[structs.Node]{"witness": witnessKeys},
	stamp: func(n, old *structs.Node, c *Changes) {
		if n.CreateIndex, n.ModifyIndex = c.Index, c.Index; old != nil {
			n.CreateIndex = old.CreateIndex
		}
	},
	groupOf: func(n *structs.Node) (string, string) {
		if n.Status == structs.NodeDown {
			return string(structs.NodeDown), ""
		}
		return notDown, ""
	},
	log: func(c *Changes) *[]Change[structs.Node] { return &c.Nodes },
}

const notDown = "up"

func nodeKey(n *structs.Node) key { return keyOf(string(n.ID)) }

// Node returns one node.
func (s *Snapshot) Node(id structs.NodeID) *structs.Node { return nodes.get(s, keyOf(string(id))) }

// Nodes lists nodes by ID.
func (s *Snapshot) Nodes(p Page) iter.Seq[*structs.Node] { return nodes.byID(s, p) }

// NodesNamed lists the nodes that have the name.
func (s *Snapshot) NodesNamed(name string) iter.Seq[*structs.Node] {
	return nodes.list(s, "name", keyOf(name))
}

// DownNodes lists the nodes that are down, by name.
func (s *Snapshot) DownNodes() iter.Seq[*structs.Node] {
	return nodes.list(s, "status", keyOf(string(structs.NodeDown)))
}

// DrainingNodes lists the nodes that are being drained.
func (s *Snapshot) DrainingNodes() iter.Seq[*structs.Node] { return nodes.list(s, "draining", key{}) }

// NodesThatCut lists the nodes whose max_kill_timeout is below the timeout, the lowest first.
func (s *Snapshot) NodesThatCut(timeout time.Duration) iter.Seq[*structs.Node] {
	return func(yield func(*structs.Node) bool) {
		for node := range nodes.list(s, "kill limit", key{}) {
			if !node.Info.CutsKillTimeout(timeout) || !yield(node) {
				return
			}
		}
	}
}

func (s *Snapshot) needNode(id structs.NodeID) (*structs.Node, error) {
	node := s.Node(id)
	if node == nil {
		return nil, errs.Errorf(errs.NotFound, "node %.140q not found", id)
	}
	return node, nil
}

// nodeEvent returns a copy of the node with a line added to its history.
func (tx *txn) nodeEvent(node *structs.Node, subsystem, message string) *structs.Node {
	return node.With(structs.NodeEvent{At: tx.now, Subsystem: subsystem, Message: message})
}

// RegisterNode adds a node or updates what it says of itself, and marks it ready.
type RegisterNode struct {
	Node       structs.NodeID
	SecretHash string
	Info       structs.NodeInfo
	Plugins    []*structs.PluginInstance
	Mounts     []structs.MountReport
	// MountsIncomplete is true if the node may have more mounts than those.
	MountsIncomplete bool `codec:",omitempty" since:"2,optional"`
	// Uses are the disks that it has mounted lately. They matter after a backup is restored.
	Uses []structs.DiskUse `codec:",omitempty" since:"2,optional"`
	// Refused is true if this run of the agent has been told that it is on another machine.
	Refused bool            `codec:",omitempty" since:"2,optional"`
	Machine structs.Machine `codec:",omitempty" since:"2,optional"`
	// Certified is true if the agent showed a certificate that the cluster gave this node.
	Certified bool `codec:",omitempty" since:"2,optional"`
	// Disk has the instances of the node's own disk, which a server of format 1 would take for one shared provider's.
	Disk     []*structs.PluginInstance `codec:",omitempty" since:"2,optional"`
	DiskRoom int64                     `codec:",omitempty" since:"2,optional"`
}

func (c *RegisterNode) apply(tx *txn) error {
	if err := structs.ValidateID("node ID", string(c.Node)); err != nil {
		return err
	}
	if err := tx.CheckNotRevoked(c.Node); err != nil && c.Certified {
		return err
	}
	old := tx.Node(c.Node)
	var node structs.Node
	switch {
	case old == nil:
		node = *tx.nodeEvent(&structs.Node{ID: c.Node, SecretHash: c.SecretHash, Status: structs.NodeReady, StatusSince: tx.now}, "Cluster", "Node registered")
	case old.SecretHash != c.SecretHash:
		return errs.Errorf(errs.Denied, "node %s is registered with another secret", c.Node)
	default:
		node = *tx.endShutdown(tx.revived(old), c.Machine.Run)
		if err := c.takeMachine(tx, &node, old); err != nil {
			return err
		}
	}
	node.Info, node.Machine, node.OnlyInBackup, node.Certified = c.Info, c.Machine, false, node.Certified || c.Certified
	if old != nil && old.Has(structs.FeatureShortLeaseStop) && !node.Has(structs.FeatureShortLeaseStop) {
		tx.lengthenLeases(&node)
	}
	tx.registerWitness(&node, old)
	return c.put(tx, &node, old == nil && tx.header.Epoch > 0)
}

// put writes the node and its plugins, and records its mounts if a restore awaits them. isNew is true for a node that the backup lacks.
func (c *RegisterNode) put(tx *txn, node *structs.Node, isNew bool) error {
	mounts, awaited := c.Mounts, isNew || node.Unreported
	if !awaited {
		mounts = slices.DeleteFunc(slices.Clone(node.UnknownMounts), func(m structs.MountReport) bool { return !slices.Contains(c.Mounts, m) })
	}
	node.Unreported, node.UnknownMounts = awaited && c.MountsIncomplete, tx.adoptMounts(node, mounts)
	disk := c.takeDisk(tx, node)
	nodes.put(tx, node)
	if err := tx.replaceInstances(c.Node, c.Plugins, disk); err != nil || !awaited {
		return err
	}
	for _, use := range c.Uses {
		tx.adoptUse(node, use)
	}
	return nil
}

func (tx *txn) revived(node *structs.Node) *structs.Node {
	if node.Status == structs.NodeReady {
		return node
	}
	node = tx.nodeEvent(node, "Cluster", "Node is back")
	node.Status, node.StatusSince, node.LastHeard = structs.NodeReady, tx.now, time.Time{}
	node.Disconnected, node.Witnesses = false, witness.Revive(node.Witnesses)
	return node
}

// MarkNodeReady records that a down node is heartbeating again.
type MarkNodeReady struct{ Node structs.NodeID }

func (c *MarkNodeReady) apply(tx *txn) error {
	node, err := tx.needNode(c.Node)
	if err != nil {
		return err
	}
	nodes.put(tx, tx.revived(node))
	return nil
}

// MarkNodeDown records that a node has missed its heartbeats, and loses those of its allocations that do not wait for it.
type MarkNodeDown struct {
	Node structs.NodeID
	// LastHeard is no earlier than the last heartbeat that any leader acknowledged.
	LastHeard time.Time
}

func (c *MarkNodeDown) apply(tx *txn) error {
	node, err := tx.needNode(c.Node)
	if err == nil {
		tx.markDown(node, c.LastHeard)
	}
	return err
}

func (tx *txn) markDown(node *structs.Node, lastHeard time.Time) {
	if node.Status == structs.NodeDown {
		return
	}
	node = tx.nodeEvent(node, "Cluster", "Node heartbeat missed")
	node.Status, node.StatusSince, node.LastHeard = structs.NodeDown, tx.now, lastHeard
	nodes.put(tx, node)
	tx.loseUnspared(node)
	if node.OutOfService {
		tx.loseUnknown(node.ID)
	}
}

// mustBeDown refuses an operator's word that a node is off while it is plainly on.
func mustBeDown(node *structs.Node, what string) error {
	if node.Status != structs.NodeDown {
		return errs.Errorf(errs.Conflict, "node %s (%s) cannot be %s: it is still heartbeating, or has not yet been silent for long enough to count as down", node.ID.Short(), node.Info.Name, what)
	}
	return nil
}

// SetOutOfService records an operator's word that a down node is off, or takes it back.
type SetOutOfService struct {
	Node structs.NodeID
	Undo bool
}

func (c *SetOutOfService) apply(tx *txn) error {
	node, err := tx.needNode(c.Node)
	if err != nil {
		return err
	}
	message := "Node put back in service"
	if !c.Undo {
		node = tx.takeOffIfAway(node)
		if err := mustBeDown(node, "declared out of service"); err != nil {
			return err
		}
		message = "Node declared out of service"
	}
	if node.OutOfService == c.Undo {
		node = tx.nodeEvent(node, "Cluster", message)
		node.OutOfService = !c.Undo
		nodes.put(tx, node)
	}
	if !c.Undo {
		tx.loseSpared(node.ID)
		tx.loseUnknown(node.ID)
	}
	return nil
}

// PurgeNode removes a down node, on an operator's word that it is off, and ends its certificate. Its claims are still released.
type PurgeNode struct{ Node structs.NodeID }

func (c *PurgeNode) apply(tx *txn) error {
	node, err := tx.needNode(c.Node)
	if err != nil {
		return err
	}
	if err := mustBeDown(tx.takeOffIfAway(node), "purged"); err != nil {
		return err
	}
	if node.Certified {
		tx.revoke(node.ID)
	}
	tx.removeNode(node)
	return nil
}

func (tx *txn) removeNode(node *structs.Node) {
	tx.loseSpared(node.ID)
	tx.loseUnknown(node.ID)
	nodes.remove(tx, tx.Node(node.ID))
	for instance := range tx.NodeInstances(node.ID) {
		tx.removeInstance(instance)
	}
}
