package searchapi

import (
	"iter"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/workload"
)

const maxMatches = 20

// A finder yields the IDs of one kind that are on the page and that the token may see.
type finder func(*rest.Call, *state.Snapshot, state.Page) iter.Seq[string]

var finders = map[api.SearchContext]finder{
	api.SearchJobs: finding((*state.Snapshot).Jobs, func(c *rest.Call, j *workload.Job) (string, bool) {
		return j.ID, c.Rights.Allows(j.Namespace, acl.ListJobs, acl.ReadJob)
	}),
	api.SearchAllocs: finding((*state.Snapshot).Allocs, func(c *rest.Call, a *workload.Allocation) (string, bool) {
		return string(a.ID), c.ReadsJobs(a.Namespace)
	}),
	api.SearchEvals: finding((*state.Snapshot).Evals, func(c *rest.Call, e *workload.Evaluation) (string, bool) {
		return string(e.ID), c.ReadsJobs(e.Namespace)
	}),
	api.SearchVolumes: finding((*state.Snapshot).Volumes, func(c *rest.Call, v *structs.Volume) (string, bool) {
		return v.Spec.ID, c.Rights.Allows(v.Spec.Namespace, rest.ListVolumes...)
	}),
	api.SearchNodes: finding((*state.Snapshot).Nodes, func(c *rest.Call, n *structs.Node) (string, bool) {
		return string(n.ID), c.Rights.Has(acl.Node, acl.Read)
	}),
	api.SearchPlugins: finding((*state.Snapshot).Plugins, func(c *rest.Call, p *structs.Plugin) (string, bool) {
		return string(p.ID), c.Rights.Has(acl.Plugin, acl.List)
	}),
	api.SearchNamespaces: finding((*state.Snapshot).Namespaces, func(c *rest.Call, n *structs.Namespace) (string, bool) {
		return n.Name, c.Rights.Sees(n.Name)
	}),
}

// absentKinds are Nomad's, and never match.
var absentKinds = []api.SearchContext{"deployment", "host_volumes", "node_pools", "vars", "scaling_policy", "quotas", "recommendations"}

func finding[Row any](rows func(*state.Snapshot, state.Page) iter.Seq[*Row], shown func(*rest.Call, *Row) (id string, ok bool)) finder {
	return func(c *rest.Call, snap *state.Snapshot, page state.Page) iter.Seq[string] {
		return func(yield func(string) bool) {
			for row := range rows(snap, page) {
				if id, ok := shown(c, row); ok && !yield(id) {
					return
				}
			}
		}
	}
}

func search(c *rest.Call, snap *state.Snapshot) (any, error) {
	var request api.SearchRequest
	if err := c.Decode(&request); err != nil {
		return nil, err
	}
	all := request.Context == api.SearchAll || request.Context == ""
	if !all && finders[request.Context] == nil && !slices.Contains(absentKinds, request.Context) {
		return nil, rest.Invalid("Context %.40q is not a kind that can be searched", request.Context)
	}
	reply := &api.SearchReply{Matches: map[api.SearchContext][]string{}, Truncations: map[api.SearchContext]bool{}}
	for kind, find := range finders {
		if !all && kind != request.Context {
			continue
		}
		reply.Matches[kind], reply.Truncations[kind] = nil, false
		for id := range find(c, snap, state.Page{Namespace: c.ListedNamespace(), Prefix: request.Prefix}) {
			if reply.Truncations[kind] = len(reply.Matches[kind]) == maxMatches; reply.Truncations[kind] {
				break
			}
			reply.Matches[kind] = append(reply.Matches[kind], id)
		}
	}
	return reply, nil
}
