package state

import (
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// CheckMachine keeps a node ID to one machine: only the one that mounted a volume can say that it has unmounted it.
// Another may have the ID once the first is down, and fenced from every volume.
func (c *RegisterNode) CheckMachine(s *Snapshot, old *structs.Node) error {
	like := old.MatchMachine(c.Machine, c.Info.Address)
	mounted := filter(s.NodeClaims(old.ID), (*structs.Claim).MayBeMounted)
	if like != structs.OtherMachine && (!c.Refused || c.Machine.Run == old.Machine.Run) {
		// Plugins come up after their agent, so this may be the second word from a machine that the first let in.
		assumedBefore := func(claim *structs.Claim) bool {
			return like == structs.SameAddress || like == structs.SameKernel && claim.CreateIndex < old.AssumedIndex
		}
		if firstOf(filter(mounted, func(claim *structs.Claim) bool { return assumedBefore(claim) && c.isOtherProviderNode(claim) })) == nil {
			return nil
		}
	}
	var why string
	switch claim := firstOf(mounted); {
	case old.Status != structs.NodeDown:
		why = "is not down"
	case claim != nil:
		why = fmt.Sprintf("may still have volume %q mounted", claim.Volume.ID)
	case s.HasUnknownAllocs(old.ID), old.Spared() && firstOf(s.NodeAllocs(old.ID)) != nil:
		why = "may still run an allocation that waits for it"
	case old.OwesReport() && !old.OutOfService:
		why = "has not said what it has mounted since a backup was restored"
	default:
		return nil
	}
	return &errs.Error{Class: errs.Conflict, Reason: errs.ReasonOtherMachine, Message: fmt.Sprintf(
		"node %s is another machine, at %s, which %s. If this one is a copy of it, stop the agent and run `pannier node reset-identity -data-dir DIR`. "+
			"If this one replaces it, and it is off, run `pannier node out-of-service %[1]s`", old.ID, old.Info.Address, why)}
}

// isOtherProviderNode reports whether the claim's plugin knows this machine by another ID than the claim does.
func (c *RegisterNode) isOtherProviderNode(claim *structs.Claim) bool {
	return slices.ContainsFunc(c.Plugins, func(i *structs.PluginInstance) bool {
		return i.Plugin == claim.Plugin && i.NodeInfo != nil && i.NodeInfo.ExternalNodeID != "" && i.NodeInfo.ExternalNodeID != claim.ExternalNodeID
	})
}

// takeMachine makes the agent that registers the one that speaks for the node, which is a copy of old.
func (c *RegisterNode) takeMachine(tx *txn, node, old *structs.Node) error {
	if err := c.CheckMachine(&tx.Snapshot, old); err != nil {
		return err
	}
	if c.Machine.Run != old.Machine.Run {
		node.DisplacedRun = old.Machine.Run
	}
	if old.MatchMachine(c.Machine, c.Info.Address) == structs.SameAddress && old.Machine.Run != "" {
		node.AssumedIndex = tx.changes.Index
	}
	return nil
}
