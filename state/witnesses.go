package state

import (
	"iter"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/witness"
	"github.com/pannier-io/pannier/structs/workload"
)

// candidatesCompared bounds the nodes that a choice of witnesses looks at.
const candidatesCompared = 32

func witnessKeys(n *structs.Node) (keys []key) {
	for _, id := range n.Witnesses.Members() {
		keys = append(keys, keyOf(string(id)))
	}
	return keys
}

// NodesWitnessedBy lists the nodes among whose witnesses one is, by ID.
func (s *Snapshot) NodesWitnessedBy(id structs.NodeID) iter.Seq[*structs.Node] {
	return nodes.list(s, "witness", keyOf(string(id)))
}

// NeedsWitnesses reports whether the node has an exclusive writer or a lease.
func (s *Snapshot) NeedsWitnesses(id structs.NodeID) bool {
	return firstOf(filter(s.NodeClaims(id), (*structs.Claim).NeedsWitnesses)) != nil || firstOf(filter(s.NodeAllocs(id), isLeased)) != nil
}

func isLeased(a *workload.Allocation) bool { return a.Group().StopOnClientAfter > 0 }

func (s *Snapshot) stamp() witness.Stamp {
	m := s.meta()
	return witness.Stamp{Cluster: m.ClusterID, Epoch: m.Epoch, Index: m.Index}
}

// WitnessOrders returns the node's part, as a holder and as a witness.
func (s *Snapshot) WitnessOrders(node *structs.Node) *witness.Orders {
	o := &witness.Orders{Stamp: s.stamp(), Witnesses: node.Witnesses}
	if node.Absence != nil {
		o.Absent = node.Absence.Run
	}
	for _, id := range witness.Serving(node.Witnesses) {
		if member := s.Node(id); member != nil {
			if o.Peers == nil {
				o.Peers = map[structs.NodeID]structs.Peer{}
			}
			o.Peers[id] = member.Info.Peer
		}
	}
	for holder := range s.NodesWitnessedBy(node.ID) {
		if w := holder.Witnesses; !slices.Contains(w.Displaced, node.ID) {
			o.Duties = append(o.Duties, witness.Duty{Holder: holder.ID, Peer: holder.Info.Peer, Revocation: w.Revocation, Revoked: w.Revoked})
		}
	}
	return o
}

// BetterWitnesses returns the command that gives the node the witnesses that it should
// have, or nil if it has them. short is true if it could do with another node.
func (s *Snapshot) BetterWitnesses(node *structs.Node) (choice *ChooseWitnesses, short bool) {
	w := node.Witnesses
	if w == nil {
		w = &structs.Witnesses{}
	}
	var present []witness.Candidate
	for _, id := range w.Wanted {
		if member := s.Node(id); member.CanWitness() {
			present = append(present, s.candidate(member))
		}
	}
	wanted, short := witness.Choose(s.candidate(node), w, present, func() []witness.Candidate { return s.candidatesAfter(node.ID) })
	if node.Witnesses != nil && slices.Equal(wanted, w.Wanted) {
		return nil, short
	}
	return &ChooseWitnesses{Node: node.ID, Wanted: wanted}, short
}

// candidatesAfter starts at each node's own ID, which spreads the duties evenly.
func (s *Snapshot) candidatesAfter(id structs.NodeID) (found []witness.Candidate) {
	for i, from := range []string{string(id), ""} {
		for node := range s.Nodes(Page{FromID: from}) {
			if len(found) == candidatesCompared || i > 0 && node.ID >= id {
				return found
			}
			if node.CanWitness() && !node.Away() {
				found = append(found, s.candidate(node))
			}
		}
	}
	return found
}

// candidate takes a node's zone from its datacenter, and from what its plugins call a zone.
func (s *Snapshot) candidate(node *structs.Node) witness.Candidate {
	var zones []string
	for instance := range s.NodeInstances(node.ID) {
		if instance.NodeInfo == nil {
			continue
		}
		for segment, value := range instance.NodeInfo.Topology {
			if strings.Contains(strings.ToLower(segment), "zone") {
				zones = append(zones, value)
			}
		}
	}
	slices.Sort(zones)
	return witness.Candidate{
		Node: node.ID, Zone: node.Info.Datacenter + " " + strings.Join(slices.Compact(zones), " "), Machine: node.Machine.Boot, Leaving: node.Drained(),
	}
}

// ChooseWitnesses records the leader's choice for a node. None of them counts until the node has reported.
type ChooseWitnesses struct {
	Node   structs.NodeID
	Wanted []structs.NodeID
}

func (c *ChooseWitnesses) apply(tx *txn) error {
	node, err := tx.needHolder(c.Node)
	if err != nil {
		return err
	}
	if slices.Contains(c.Wanted, c.Node) || len(union(c.Wanted)) != len(c.Wanted) {
		return errs.Errorf(errs.Invalid, "the witnesses of node %s must be other nodes, each named once", c.Node.Short())
	}
	tx.putWitnesses(node, witness.Want(node.Witnesses, c.Wanted, tx.changes.Index))
	return nil
}

// ReportWitnesses is a node's word on its witnesses.
type ReportWitnesses struct {
	Node   structs.NodeID
	Run    string
	Report witness.Report
}

func (c *ReportWitnesses) apply(tx *txn) error {
	node, err := tx.needHolder(c.Node)
	if err != nil {
		return err
	}
	if node.Witnesses == nil || !node.RunBy(c.Run) || c.Report.Epoch != tx.header.Epoch {
		return errs.Errorf(errs.Stale, "the report is not about the present witnesses of node %s", c.Node.Short())
	}
	tx.putWitnesses(node, witness.Reported(node.Witnesses, c.Report, tx.changes.Index, tx.now))
	return nil
}

// needHolder keeps the voters of a down node as they are, since its fence rests on them.
func (tx *txn) needHolder(id structs.NodeID) (*structs.Node, error) {
	node, err := tx.needNode(id)
	if err == nil && (node.Status == structs.NodeDown || !node.Has(structs.FeatureWitnesses)) {
		err = errs.Errorf(errs.Stale, "the witnesses of node %s cannot change: it is down, or too old to have any", id.Short())
	}
	return node, err
}

func (tx *txn) putWitnesses(old *structs.Node, w *structs.Witnesses) {
	node := *old
	if old.Witnesses != nil && !slices.Equal(old.Witnesses.Voters, w.Voters) {
		node = *tx.nodeEvent(old, "Cluster", "Witnesses are now: "+tx.names(w.Voters))
	}
	if node.Witnesses = w; len(w.Members()) == 0 && !w.Unknown && !tx.NeedsWitnesses(node.ID) {
		node.Witnesses = nil
	}
	nodes.put(tx, &node)
}

func (s *Snapshot) names(ids []structs.NodeID) string {
	if len(ids) == 0 {
		return "none"
	}
	names := make([]string, len(ids))
	for i, id := range ids {
		if names[i] = id.Short(); s.Node(id) != nil {
			names[i] = s.Node(id).Info.Name
		}
	}
	return strings.Join(names, ", ")
}

// registerWitness follows a registration. node is the new row, not yet written, and old may be nil.
func (tx *txn) registerWitness(node, old *structs.Node) {
	if !node.Has(structs.FeatureWitnesses) {
		node.Witnesses = nil
	}
	// The machine that had the ID may be cut off, and granting still.
	if old != nil {
		like := old.MatchMachine(node.Machine, node.Info.Address)
		if like == structs.SameKernel || like != structs.OtherMachine && old.Info.Address == node.Info.Address {
			return
		}
	}
	for holder := range tx.NodesWitnessedBy(node.ID) {
		next := *holder
		next.Witnesses = witness.Displace(holder.Witnesses, node.ID)
		nodes.put(tx, &next)
	}
}

// forgetWitnesses is for a restored backup. A node with nothing to fence gets its orders together with any new work.
func (tx *txn) forgetWitnesses(id structs.NodeID) {
	node := *tx.Node(id)
	if node.Witnesses = nil; tx.NeedsWitnesses(id) && tx.Format() > 1 {
		node.Witnesses = witness.Restored(tx.changes.Index)
	}
	nodes.put(tx, &node)
}
