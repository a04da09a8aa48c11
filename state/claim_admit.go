package state

import (
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// claimVolumes writes the claims of a new allocation: all taken, or else all waiting.
func (tx *txn) claimVolumes(alloc *workload.Allocation, node *structs.Node) error {
	var wanted []*structs.Claim
	for _, request := range alloc.Volumes() {
		if request.Type != workload.VolumeCSI {
			continue
		}
		claim, err := tx.newClaim(alloc, request, node)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(wanted, func(c *structs.Claim) bool { return c.Volume == claim.Volume }) {
			return errs.Errorf(errs.Conflict, "group %q names volume %q twice", alloc.GroupName, claim.Volume.ID)
		}
		wanted = append(wanted, claim)
	}
	if tx.admit(wanted) {
		return nil
	}
	for _, claim := range wanted {
		tx.putClaim(claim)
		tx.recordClaim(claim, structs.VolumeEvent{Kind: structs.EventWaiting})
	}
	return nil
}

func (tx *txn) newClaim(alloc *workload.Allocation, request *workload.VolumeRequest, node *structs.Node) (*structs.Claim, error) {
	source := structs.VolumeKey{Namespace: alloc.Namespace, ID: request.SourceFor(alloc.Index, alloc.ID)}
	v := tx.Source(source)
	if v == nil || !v.OpenTo(alloc.ID, request.Capability) || tx.Destination(v) == nil || !tx.MayClaim(alloc.Job, v) {
		return nil, errs.Errorf(errs.Stale, "volume %s cannot be claimed by %s", source, alloc.Name())
	}
	disk := tx.Destination(v)
	instance := tx.Instance(disk.Plugin, structs.PluginNode, node.ID)
	switch {
	case instance == nil || !instance.Healthy:
		return nil, errs.Errorf(errs.Stale, "plugin %q is not healthy on node %s", disk.Plugin, node.ID.Short())
	case tx.Format() > 1 && !instance.NodeInfo.Topology.Reaches(disk.Topologies):
		// The plan may be from before a swap.
		return nil, errs.Errorf(errs.Stale, "volume %s cannot be reached from node %s", source, node.ID.Short())
	}
	v, err := v.Steer(alloc.Job.SteeringKey(request))
	if err != nil {
		return nil, errs.Errorf(errs.Stale, "volume %s: %v", source, err)
	}
	if !alloc.Job.IsCopier() || alloc.Job.CopierConfig().Kind != structs.CopySend {
		v = v.Used()
	}
	tx.putVolume(v)
	claim := workload.NewClaim(alloc, request, v, node, instance.NodeInfo.ExternalNodeID, tx.now)
	if claim.Plugin = disk.Plugin; source != v.Key() && tx.Format() > 1 {
		claim.BoundAs = source.ID
	}
	return claim, nil
}

// admit takes all of one allocation's claims, if every volume has room.
func (tx *txn) admit(waiting []*structs.Claim) bool {
	if len(waiting) > 0 && tx.AwaitedBackup(waiting[0].Alloc) != "" {
		return false
	}
	for _, claim := range waiting {
		if !tx.Holders(claim.Volume).Admits(tx.Volume(claim.Volume), claim) {
			return false
		}
	}
	for _, claim := range waiting {
		tx.warnOfClash(claim)
		tx.putClaim(claim.Take(tx.Volume(claim.Volume), tx.now))
		tx.recordClaim(claim, structs.VolumeEvent{Kind: structs.EventTaken})
	}
	return true
}

// admitWaiters takes the claims that now fit, oldest first.
func (tx *txn) admitWaiters(k structs.VolumeKey) {
	for waiter := range tx.Waiters(k) {
		admitted := tx.admit(slices.Collect(tx.AllocClaims(waiter.Alloc)))
		if admitted && waiter.Access.Capability.AccessMode.SingleNode() {
			return
		}
	}
}

// maxCompared bounds the sharers that a claim is compared with, so that its cost does not grow with their number.
const maxCompared = 32

// warnOfClash notes a claim that asks for another mount than one with which it shares a node's staging.
func (tx *txn) warnOfClash(claim *structs.Claim) {
	here, own := place{claim.Volume, claim.Node}, tx.Volume(claim.Volume).Settings().MountOptions
	compared := 0
	for _, use := range []string{useMounted, useAwaiting} {
		for other := range claims.list(&tx.Snapshot, "node", useKey(here, use)) {
			if compared++; compared > maxCompared {
				return
			}
			what := claim.Clash(other, own)
			if what == "" {
				continue
			}
			detail := fmt.Sprintf("%s (%s) and %s (%s) ask for different %s", claim.AllocName, claim.Alloc.Short(), other.AllocName, other.Alloc.Short(), what)
			event := structs.VolumeEvent{Kind: structs.EventClash, Node: claim.Node, Alloc: claim.Alloc, Detail: detail}
			tx.record(claim.Volume, event)
			return
		}
	}
}
