package nodeapi

import (
	"cmp"
	"encoding/json"
	"iter"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/workload"
)

func poolView(p *structs.NodePool) *api.NodePool {
	return &api.NodePool{Name: p.Name, Description: p.Description, Meta: p.Meta, Indexes: present.Indexes(p.CreateIndex, p.ModifyIndex)}
}

func requireOnPool(c *rest.Call, name string, capability acl.Capability) error {
	if !c.Rights.AllowsOnNodePool(name, capability) {
		return rest.Denied("this needs a node_pool rule that grants %s on %.140q", capability, name)
	}
	return nil
}

func listPools(c *rest.Call, snap *state.Snapshot) (any, error) {
	return rest.Listing[structs.NodePool, api.NodePool]{
		Rows: rest.Only(func(name string) bool { return c.Rights.AllowsOnNodePool(name, acl.ReadPool) }, snap.NodePools),
		ID:   func(p *structs.NodePool) string { return p.Name }, View: poolView,
	}.Page(c)
}

// ofPool makes a handler of a view of the URL's pool.
func ofPool(view func(*rest.Call, *state.Snapshot, *structs.NodePool) (any, error)) rest.Handler {
	return rest.Reading(func(c *rest.Call, snap *state.Snapshot) (any, error) {
		if err := requireOnPool(c, c.ID(), acl.ReadPool); err != nil {
			return nil, err
		} else if pool := snap.NodePool(c.ID()); pool != nil {
			return view(c, snap, pool)
		}
		return nil, rest.NotFound("node pool", c.ID())
	})
}

func getPool(_ *rest.Call, _ *state.Snapshot, pool *structs.NodePool) (any, error) {
	return poolView(pool), nil
}

func listPoolNodes(c *rest.Call, snap *state.Snapshot, pool *structs.NodePool) (any, error) {
	rows := func(page state.Page) iter.Seq[*structs.Node] { return snap.PoolNodes(pool.Name, page) }
	return rest.Listing[structs.Node, api.NodeStub]{Rows: rows, ID: present.NodeID, View: present.NodeStub}.Page(c)
}

func listPoolJobs(c *rest.Call, snap *state.Snapshot, pool *structs.NodePool) (any, error) {
	return present.JobListing(c, snap, func(page state.Page) iter.Seq[*workload.Job] { return snap.PoolJobs(pool.Name, page) }).Page(c)
}

func applyPool(c *rest.Call) (any, error) {
	var given struct {
		api.NodePool
		SchedulerConfiguration map[string]json.RawMessage
	}
	if err := cmp.Or(c.Decode(&given), c.SameID("Name", &given.Name)); err != nil {
		return nil, err
	}
	if err := requireOnPool(c, given.Name, acl.WritePool); err != nil {
		return nil, err
	} else if len(given.SchedulerConfiguration) > 0 {
		return nil, rest.Invalid("SchedulerConfiguration is not supported")
	}
	return c.Wrote(c.Server.Nodes.PutPool(c.Context, &structs.NodePool{Name: given.Name, Description: given.Description, Meta: given.Meta}))
}

func deletePool(c *rest.Call) (any, error) {
	if err := requireOnPool(c, c.ID(), acl.DeletePool); err != nil {
		return nil, err
	}
	return c.Wrote(c.Server.Nodes.DeletePool(c.Context, c.ID()))
}
