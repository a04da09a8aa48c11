package command

import (
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs"
)

var nodePoolApply = &spec{
	name:     "node pool apply",
	args:     "POOL",
	summary:  "Describe a node pool",
	about:    "A node joins a pool by node_pool in its agent's file, and the pool need not be described for that.",
	examples: []string{"node pool apply -description 'Machines with NVMe' fast"},
	setup: func(f *flags) action {
		description, metaPairs := f.String("description", "", "Describe it with `TEXT`."), f.pairs("meta", "Record `KEY=VALUE` with it.")
		return func(c *call, args []string) error {
			meta, err := metaPairs.toMap("-meta")
			if err != nil {
				return err
			}
			old, _, err := c.api.NodePool(c.ctx, args[0], api.Query{})
			if err != nil && !notFound(err) {
				return err
			}
			pool := &api.NodePool{Name: args[0], Description: deref(old).Description, Meta: structs.Overlay(deref(old).Meta, meta)}
			if f.given("description") {
				pool.Description = *description
			}
			if err = c.api.ApplyNodePool(c.ctx, pool); err == nil {
				c.say("Successfully applied node pool %q!", pool.Name)
			}
			return err
		}
	},
}

var nodePoolList = &spec{
	name:     "node pool list",
	summary:  "List the node pools",
	examples: []string{"node pool list"},
	setup: func(f *flags) action {
		return listing(f, (*api.Client).NodePools, "No node pools", []string{"Name", "Description"}, func(p *api.NodePool) []string { return []string{p.Name, p.Description} })
	},
}

var nodePoolInfo = &spec{
	name:     "node pool info",
	args:     "POOL",
	summary:  "Show a node pool",
	examples: []string{"node pool info fast"},
	setup: func(f *flags) action {
		return showing(f, (*api.Client).NodePool, func(c *call, p *api.NodePool) {
			c.fields(&table{{"Name", p.Name}, {"Description", p.Description}})
			c.mapSection("Metadata", p.Meta)
		})
	},
}

var nodePoolNodes = &spec{
	name:     "node pool nodes",
	args:     "POOL",
	summary:  "List a pool's nodes",
	examples: []string{"node pool nodes fast"},
	setup: func(f *flags) action {
		return showing(f, (*api.Client).NodePoolNodes, func(c *call, nodes []*api.NodeStub) {
			t := newTable("ID", "Name", "Eligibility", "Status")
			for _, n := range nodes {
				t.add(shortID(n.ID), n.Name, n.SchedulingEligibility, n.Status)
			}
			c.table(t, "No nodes")
		})
	},
}

var nodePoolJobs = &spec{
	name:     "node pool jobs",
	args:     "POOL",
	summary:  "List a pool's jobs",
	examples: []string{"node pool jobs fast"},
	setup:    func(f *flags) action { return showing(f, (*api.Client).NodePoolJobs, (*call).printJobs) },
}

var nodePoolDelete = &spec{
	name:     "node pool delete",
	args:     "POOL",
	summary:  "Delete a node pool that has no nodes and no jobs",
	examples: []string{"node pool delete fast"},
	setup:    deleting("node pool", (*api.Client).DeleteNodePool),
}

// metaNode returns a function that gives the whole ID of the node that -node-id names, or "".
func (f *flags) metaNode() func(*call) (string, error) {
	word := f.String("node-id", "", "Act on `NODE`, and not on the node of the agent that answers.")
	return func(c *call) (string, error) {
		if *word == "" {
			return "", nil
		}
		node, err := c.findNode(*word, 1)
		return deref(node).ID, err
	}
}

var nodeMetaApply = &spec{
	name:     "node meta apply",
	args:     "[KEY=VALUE...]",
	summary:  "Change a node's metadata, with no restart",
	about:    "The node keeps the change, over what its file says. It bears on what is placed from then on.",
	examples: []string{"node meta apply -node-id db1 rack=r2", "node meta apply -unset rack"},
	setup: func(f *flags) action {
		node, unset := f.metaNode(), f.String("unset", "", "Remove the `KEYS`, with commas between them.")
		return func(c *call, args []string) error {
			values, err := pairs(args).toMap("each argument")
			request := api.NodeMetaRequest{Meta: map[string]*string{}}
			if err == nil {
				request.NodeID, err = node(c)
			}
			if err != nil {
				return err
			}
			for key := range strings.FieldsFuncSeq(*unset, func(r rune) bool { return r == ',' }) {
				request.Meta[key] = nil
			}
			for key, value := range values {
				request.Meta[key] = &value
			}
			if len(request.Meta) == 0 {
				return usagef("give KEY=VALUE, or -unset")
			}
			_, err = c.api.ApplyNodeMeta(c.ctx, request)
			return err
		}
	},
}

var nodeMetaRead = &spec{
	name:     "node meta read",
	summary:  "Show a node's metadata",
	examples: []string{"node meta read -node-id db1"},
	setup: func(f *flags) action {
		node := f.metaNode()
		show := showing(f, (*api.Client).NodeMeta, func(c *call, m *api.NodeMeta) {
			t := newTable("Key", "Value", "From")
			for key, value := range sorted(m.Meta) {
				t.add(key, value, map[bool]string{true: "node meta apply", false: "its file"}[m.Dynamic[key] != nil])
			}
			c.table(t, "No metadata")
		})
		return func(c *call, _ []string) error {
			id, err := node(c)
			if err != nil {
				return err
			}
			return show(c, []string{id})
		}
	},
}
