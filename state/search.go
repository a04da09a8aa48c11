package state

import (
	"iter"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// After the restore of a backup a volume may be attached, and mounted, where no row says so. Nodes report
// their mounts. For the rest, the volume is detached from each node that might have it.

const (
	// searchBatch is how many nodes are ruled out between two tries of a refused attach.
	searchBatch = 16
	// guessTries is how often a detach is refused before the node is taken not to have the disk.
	guessTries = 5
)

// SearchOf returns how far the search for the volume has come since the last restore.
func (s *Snapshot) SearchOf(k structs.VolumeKey) structs.Search {
	if h := s.History(k); h != nil && h.Search != nil && h.Search.Epoch == s.Epoch() {
		return *h.Search
	}
	return structs.Search{Epoch: s.Epoch()}
}

// Awaits reports whether the node, which may be nil, may have the volume mounted with no claim, and is not known to be fenced from it.
func (s *Snapshot) Awaits(v *structs.Volume, node *structs.Node) bool {
	return node != nil && node.MayHold(v) && !slices.Contains(s.SearchOf(v.Key()).Nodes, node.ID)
}

// awaitedNodes lists the nodes that an attach or a delete of the volume waits for.
func (s *Snapshot) awaitedNodes(v *structs.Volume) iter.Seq[*structs.Node] {
	return filter(nodes.list(s, "unreported", key{}), func(node *structs.Node) bool { return s.Awaits(v, node) })
}

// AwaitedFence says when the volume no longer waits for the node.
func (s *Snapshot) AwaitedFence(v *structs.Volume, node *structs.Node, rules structs.FenceRules) structs.Fence {
	// It may have been given the plugin since the backup, and no detach can name it.
	rules.DetachIsNoFence = rules.DetachIsNoFence || node.OnlyInBackup && s.externalNodeID(v.Plugin, node.ID) == ""
	return node.Fence(v, rules)
}

// externalNodeID returns the provider's ID of the node, or "" if that is not known.
func (s *Snapshot) externalNodeID(plugin structs.PluginID, node structs.NodeID) string {
	if instance := s.Instance(plugin, structs.PluginNode, node); instance != nil && instance.NodeInfo != nil {
		return instance.NodeInfo.ExternalNodeID
	}
	return ""
}

// InBackup reports whether the volume's record came from the last backup that was restored.
func (s *Snapshot) InBackup(v *structs.Volume) bool { return v.CreateIndex < s.meta().RestoreIndex }

// Unlocated reports whether the volume may be attached where no row says so. One that was recorded after the restore may be an older disk.
func (s *Snapshot) Unlocated(v *structs.Volume) bool {
	return s.meta().RestoreIndex > 0 && v.ExternalID != "" && s.Plugin(v.Plugin).Attaches() && !s.SearchOf(v.Key()).Found
}

// UnsearchedNodes returns the next few nodes that an unlocated volume could be attached to, those that are down first.
func (s *Snapshot) UnsearchedNodes(v *structs.Volume) []structs.NodeID {
	searched := map[structs.NodeID]bool{}
	for _, node := range s.SearchOf(v.Key()).Nodes {
		searched[node] = true
	}
	var down, up []structs.NodeID
	for instance := range s.Instances(v.Plugin, structs.PluginNode) {
		switch node := instance.Node; {
		case searched[node] || instance.NodeInfo == nil || !instance.NodeInfo.Topology.Reaches(v.Topologies) || s.Attachment(v.Key(), node) != nil:
		case s.Node(node).Status == structs.NodeDown:
			down = append(down, node)
		default:
			up = append(up, node)
		}
	}
	all := append(down, up...)
	return all[:min(len(all), searchBatch)]
}

// MayDetachEverywhere reports whether a detach that names no node would take the volume from none that is known to use it.
func (s *Snapshot) MayDetachEverywhere(k structs.VolumeKey) bool {
	return firstOf(filter(s.Claims(k), (*structs.Claim).MayBeMounted)) == nil &&
		firstOf(filter(s.Attachments(k), func(a *structs.Attachment) bool { return a.State == structs.Attached })) == nil
}

// SearchVolume has the volume detached from nodes that may have been given it since a restored backup was taken.
// One that has not reported its mounts must be fenced, and the volume then no longer waits for it.
type SearchVolume struct {
	Volume structs.VolumeKey
	// Nodes may hold structs.EveryNode.
	Nodes []structs.NodeID
	// ExternalNodeID is the provider's ID of a machine that the state does not know, on an operator's word.
	ExternalNodeID string
	Rules          structs.FenceRules
}

func (c *SearchVolume) apply(tx *txn) error {
	v, err := tx.NeedVolume(c.Volume)
	if err != nil {
		return err
	}
	for _, id := range c.Nodes {
		switch node := tx.Node(id); {
		case id == structs.EveryNode && (!tx.MayDetachEverywhere(c.Volume) || tx.ReportWait(v).Report != nil):
			return errs.Errorf(errs.Stale, "volume %s may be in use", c.Volume)
		case id == structs.EveryNode:
			tx.suspect(v, id, "every node", "")
		case tx.Awaits(v, node) && !tx.AwaitedFence(v, node, c.Rules).Due(tx.now):
			return errUnreported(id)
		case node != nil:
			tx.suspectNode(v, node)
		}
	}
	if id := c.ExternalNodeID; id != "" {
		tx.suspect(v, structs.NodeID(id), id, id)
	}
	tx.changeSearch(c.Volume, func(search *structs.Search) {
		search.Nodes, search.Index = union(search.Nodes, c.Nodes...), tx.changes.Index
		search.Refused = slices.DeleteFunc(slices.Clone(search.Refused), func(id structs.NodeID) bool { return slices.Contains(c.Nodes, id) })
	})
	return nil
}

func union(set []structs.NodeID, more ...structs.NodeID) []structs.NodeID {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(set, more))))
}

// mayGiveUp reports whether a refused detach is a guess that only stands in the way. Some drivers refuse one from a node that
// lacks the disk. The detach from a node that has not reported is its fence, and is never given up.
func (tx *txn) mayGiveUp(a *structs.Attachment, f *structs.Failure) bool {
	if !a.Suspected || !f.Answered() || f.Attempts < guessTries {
		return false
	}
	v := tx.Volume(a.Volume)
	owed := firstOf(filter(tx.ClaimsAt(a.Volume, a.Node), func(c *structs.Claim) bool { return c.MayBeMounted() || c.State > structs.ClaimTaken }))
	return owed == nil && !tx.Node(a.Node).MayHold(v) && (v.Deletion != nil || firstOf(tx.Claims(a.Volume)) != nil)
}

func (tx *txn) suspectNode(v *structs.Volume, node *structs.Node) {
	if id := tx.externalNodeID(v.Plugin, node.ID); id != "" {
		tx.suspect(v, node.ID, node.Info.Name, id)
	}
}

// suspect leaves a node alone that has the volume on record, or is about to: its own rows see to it.
func (tx *txn) suspect(v *structs.Volume, node structs.NodeID, name, externalNodeID string) {
	claimed := firstOf(filter(tx.ClaimsAt(v.Key(), node), func(c *structs.Claim) bool { return c.MayBeMounted() }))
	if claimed == nil && tx.Attachment(v.Key(), node) == nil && v.ExternalID != "" && tx.Plugin(v.Plugin).Attaches() {
		tx.putAttachment(structs.SuspectedAttachment(v, node, name, externalNodeID, tx.now))
	}
}

// suspectListed acts on a provider's word that a volume from the backup is attached to nodes that say they do not use it.
func (tx *txn) suspectListed(v *structs.Volume, externalNodeIDs []string) {
	if len(externalNodeIDs) == 0 || !tx.InBackup(v) || !tx.Unlocated(v) {
		return
	}
	for instance := range tx.Instances(v.Plugin, structs.PluginNode) {
		node := tx.Node(instance.Node)
		if instance.NodeInfo != nil && slices.Contains(externalNodeIDs, instance.NodeInfo.ExternalNodeID) && !tx.Awaits(v, node) {
			tx.suspectNode(v, node)
		}
	}
}

// located ends the search, if the attachment that the provider has just confirmed allows no other.
func (tx *txn) located(a *structs.Attachment) {
	if a.Access.Capability.AccessMode.SingleNode() && tx.Unlocated(tx.Volume(a.Volume)) {
		tx.changeSearch(a.Volume, func(search *structs.Search) { search.Found = true })
	}
}

func (tx *txn) changeSearch(k structs.VolumeKey, change func(*structs.Search)) {
	search := tx.SearchOf(k)
	change(&search)
	tx.changeHistory(k, func(h *structs.History) { h.Search = &search })
}
