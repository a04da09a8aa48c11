package httpapi

import (
	"cmp"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func listNodes(c *call, snap *state.Snapshot) (any, error) {
	return listing[structs.Node, api.NodeStub]{rows: snap.Nodes, id: nodeID, view: nodeStub}.page(c)
}

func nodeID(n *structs.Node) string { return string(n.ID) }

func (c *call) nodeID() structs.NodeID { return structs.NodeID(c.id()) }

func getNode(c *call, snap *state.Snapshot) (any, error) {
	node := snap.Node(c.nodeID())
	if node == nil {
		return nil, notFound("node", c.id())
	}
	view := c.nodeView(snap, node)
	for attachment := range snap.NodeAttachments(node.ID) {
		if c.readsVolumes(attachment.Volume.Namespace) {
			view.Attachments = append(view.Attachments, attachmentView(attachment))
		}
	}
	return view, nil
}

func listNodeAllocs(c *call, snap *state.Snapshot) (any, error) {
	visible := where(snap.AllNodeAllocs(c.nodeID()), func(a *workload.Allocation) bool { return c.readsJobs(a.Namespace) })
	byID := slices.SortedFunc(visible, func(a, b *workload.Allocation) int { return cmp.Compare(a.ID, b.ID) })
	return listing[workload.Allocation, api.Alloc]{rows: whole(slices.Values(byID)), id: allocID, view: allocView}.page(c)
}

func drainNode(c *call) (any, error) {
	var request struct {
		api.DrainRequest
		NodeID string
	}
	if err := cmp.Or(c.decode(&request), c.sameID("NodeID", &request.NodeID)); err != nil {
		return nil, err
	}
	var drain *structs.Drain
	if spec := request.DrainSpec; spec != nil {
		drain = &structs.Drain{Deadline: spec.Deadline, IgnoreSystemJobs: spec.IgnoreSystemJobs}
	}
	return c.changeNode(func() (uint64, error) {
		return c.server.Nodes.Drain(c.ctx, c.nodeID(), drain, request.MarkEligible && drain == nil, request.Meta)
	})
}

func setEligibility(c *call) (any, error) {
	var request struct {
		api.EligibilityRequest
		NodeID string
	}
	if err := cmp.Or(c.decode(&request), c.sameID("NodeID", &request.NodeID)); err != nil {
		return nil, err
	}
	if request.Eligibility != api.Eligible && request.Eligibility != api.Ineligible {
		return nil, invalid("Eligibility must be %q or %q; it is %.40q", api.Eligible, api.Ineligible, request.Eligibility)
	}
	return c.changeNode(func() (uint64, error) {
		return c.server.Nodes.SetEligibility(c.ctx, c.nodeID(), request.Eligibility == api.Eligible)
	})
}

func setOutOfService(off bool) handler {
	return func(c *call) (any, error) {
		return c.changeNode(func() (uint64, error) { return c.server.Nodes.SetOutOfService(c.ctx, c.nodeID(), off) })
	}
}

func purgeNode(c *call) (any, error) {
	return c.changeNode(func() (uint64, error) { return c.server.Nodes.Purge(c.ctx, c.nodeID()) })
}

// changeNode makes the write, and says what is different after it.
func (c *call) changeNode(write func() (uint64, error)) (any, error) {
	before := c.snapshot().Node(c.nodeID())
	index, err := write()
	if err != nil {
		return nil, err
	}
	c.setIndex(index)
	reply := &api.NodeReply{NodeModifyIndex: index, Index: index}
	after := c.snapshot().Node(c.nodeID())
	if after == nil {
		reply.Changes = []string{"the node is purged"}
		return reply, nil
	}
	reply.Changes = nodeChanges(cmp.Or(before, after), after)
	if after.OutOfService && !after.Ineligible && before != nil && before.Ineligible {
		reply.Warnings = "the node is out of service, and gets no work until that is undone"
	}
	return reply, nil
}

func nodeChanges(before, after *structs.Node) (changes []string) {
	note := func(was, is bool, on, off string) {
		if is && !was {
			changes = append(changes, on)
		} else if was && !is {
			changes = append(changes, off)
		}
	}
	note(before.OutOfService, after.OutOfService, "the node is out of service", "the node is back in service")
	note(before.Drain != nil, after.Drain != nil, "the drain has begun", "the drain has ended")
	note(before.Ineligible, after.Ineligible, "the node is ineligible for new work", "the node is eligible for new work")
	return changes
}
