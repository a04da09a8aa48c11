package present

import (
	"iter"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

func AllocID(a *workload.Allocation) string { return string(a.ID) }

func AllocListing(snap *state.Snapshot, query state.AllocQuery) rest.Listing[workload.Allocation, api.AllocStub] {
	rows := func(page state.Page) iter.Seq[*workload.Allocation] { return snap.FindAllocs(query, page) }
	return rest.Listing[workload.Allocation, api.AllocStub]{Rows: rows, ID: AllocID, View: AllocStub}
}

// FindAlloc finds the URL's allocation in any namespace. One that the token cannot read does not exist.
func FindAlloc(c *rest.Call, snap *state.Snapshot) (*workload.Allocation, error) {
	alloc := snap.Alloc(structs.AllocID(c.ID()))
	if alloc == nil || !c.May(alloc.Namespace) && !c.ReadsJobs(alloc.Namespace) {
		return nil, rest.NotFound("alloc", c.ID())
	}
	return alloc, c.Require(alloc.Namespace, c.Needs.AnyOf...)
}
