package nodeapi

import (
	"cmp"
	"iter"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func listNodes(c *rest.Call, snap *state.Snapshot) (any, error) {
	return rest.Listing[structs.Node, api.NodeStub]{Rows: snap.Nodes, ID: present.NodeID, View: present.NodeStub}.Page(c)
}

func requestedNode(c *rest.Call) structs.NodeID { return structs.NodeID(c.ID()) }

func getNode(c *rest.Call, snap *state.Snapshot) (any, error) {
	node := snap.Node(requestedNode(c))
	if node == nil {
		return nil, rest.NotFound("node", c.ID())
	}
	view := present.Node(c, snap, node)
	for attachment := range snap.NodeAttachments(node.ID) {
		if c.ReadsVolumes(attachment.Volume.Namespace) {
			view.Attachments = append(view.Attachments, present.Attachment(attachment))
		}
	}
	view.Disk, view.StickyAllocs = nodeDisk(c, snap, node), stickyAllocs(c, snap, node.ID)
	return view, nil
}

func listNodeAllocs(c *rest.Call, snap *state.Snapshot) (any, error) {
	visible := func(page state.Page) iter.Seq[*workload.Allocation] {
		page.Visible = c.ReadsJobs
		return snap.FindAllocs(state.AllocQuery{Node: requestedNode(c)}, page)
	}
	return rest.Listing[workload.Allocation, api.Alloc]{
		Rows: visible, ID: present.AllocID,
		View: func(a *workload.Allocation) *api.Alloc { return present.Alloc(c, a) },
	}.Page(c)
}

func drainNode(c *rest.Call) (any, error) {
	var request struct {
		api.DrainRequest
		NodeID string
	}
	if err := cmp.Or(c.Decode(&request), c.SameID("NodeID", &request.NodeID)); err != nil {
		return nil, err
	}
	var drain *structs.Drain
	if spec := request.DrainSpec; spec != nil {
		drain = &structs.Drain{Deadline: spec.Deadline, IgnoreSystemJobs: spec.IgnoreSystemJobs}
	}
	return changeNode(c, func() (uint64, error) {
		return c.Server.Nodes.Drain(c.Context, requestedNode(c), drain, request.MarkEligible && drain == nil, request.Meta)
	})
}

func setEligibility(c *rest.Call) (any, error) {
	var request struct {
		api.EligibilityRequest
		NodeID string
	}
	if err := cmp.Or(c.Decode(&request), c.SameID("NodeID", &request.NodeID)); err != nil {
		return nil, err
	}
	if request.Eligibility != api.Eligible && request.Eligibility != api.Ineligible {
		return nil, rest.Invalid("Eligibility must be %q or %q; it is %.40q", api.Eligible, api.Ineligible, request.Eligibility)
	}
	return changeNode(c, func() (uint64, error) {
		return c.Server.Nodes.SetEligibility(c.Context, requestedNode(c), request.Eligibility == api.Eligible)
	})
}

func setOutOfService(off bool) rest.Handler {
	return func(c *rest.Call) (any, error) {
		return changeNode(c, func() (uint64, error) { return c.Server.Nodes.SetOutOfService(c.Context, requestedNode(c), off) })
	}
}

func purgeNode(c *rest.Call) (any, error) {
	return changeNode(c, func() (uint64, error) { return c.Server.Nodes.Purge(c.Context, requestedNode(c)) })
}

// changeNode makes the write, and says what is different after it.
func changeNode(c *rest.Call, write func() (uint64, error)) (any, error) {
	snap := c.Snapshot()
	before := snap.Node(requestedNode(c))
	index, err := write()
	if err != nil {
		return nil, err
	}
	c.SetIndex(index)
	reply := &api.NodeReply{NodeModifyIndex: index, Index: index}
	after := c.Snapshot().Node(requestedNode(c))
	if after == nil {
		reply.Changes = []string{"the node is purged"}
		reply.Warnings = nodeDisk(c, snap, before).Loss()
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
