package httpapi

import (
	"iter"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

const maxMatches = 20

// A finder yields the IDs of one kind that are on the page and that the token may see.
type finder func(*call, *state.Snapshot, state.Page) iter.Seq[string]

var finders = map[api.SearchContext]finder{
	api.SearchJobs: finding((*state.Snapshot).Jobs, func(c *call, j *workload.Job) (string, bool) {
		return j.ID, c.rights.Allows(j.Namespace, acl.ListJobs, acl.ReadJob)
	}),
	api.SearchAllocs: finding((*state.Snapshot).Allocs, func(c *call, a *workload.Allocation) (string, bool) {
		return string(a.ID), c.readsJobs(a.Namespace)
	}),
	api.SearchEvals: finding((*state.Snapshot).Evals, func(c *call, e *workload.Evaluation) (string, bool) {
		return string(e.ID), c.readsJobs(e.Namespace)
	}),
	api.SearchVolumes: finding((*state.Snapshot).Volumes, func(c *call, v *structs.Volume) (string, bool) {
		return v.Spec.ID, c.rights.Allows(v.Spec.Namespace, listVolumes...)
	}),
	api.SearchNodes: finding((*state.Snapshot).Nodes, func(c *call, n *structs.Node) (string, bool) {
		return string(n.ID), c.rights.Has(acl.Node, acl.Read)
	}),
	api.SearchPlugins: finding((*state.Snapshot).Plugins, func(c *call, p *structs.Plugin) (string, bool) {
		return string(p.ID), c.rights.Has(acl.Plugin, acl.List)
	}),
	api.SearchNamespaces: finding((*state.Snapshot).Namespaces, func(c *call, n *structs.Namespace) (string, bool) {
		return n.Name, c.rights.Sees(n.Name)
	}),
}

// absentKinds are Nomad's, and never match.
var absentKinds = []api.SearchContext{"deployment", "host_volumes", "node_pools", "vars", "scaling_policy", "quotas", "recommendations"}

func finding[Row any](rows func(*state.Snapshot, state.Page) iter.Seq[*Row], shown func(*call, *Row) (id string, ok bool)) finder {
	return func(c *call, snap *state.Snapshot, page state.Page) iter.Seq[string] {
		return func(yield func(string) bool) {
			for row := range rows(snap, page) {
				if id, ok := shown(c, row); ok && !yield(id) {
					return
				}
			}
		}
	}
}

func search(c *call, snap *state.Snapshot) (any, error) {
	var request api.SearchRequest
	if err := c.decode(&request); err != nil {
		return nil, err
	}
	all := request.Context == api.SearchAll || request.Context == ""
	if !all && finders[request.Context] == nil && !slices.Contains(absentKinds, request.Context) {
		return nil, invalid("Context %.40q is not a kind that can be searched", request.Context)
	}
	reply := &api.SearchReply{Matches: map[api.SearchContext][]string{}, Truncations: map[api.SearchContext]bool{}}
	for kind, find := range finders {
		if !all && kind != request.Context {
			continue
		}
		reply.Matches[kind], reply.Truncations[kind] = nil, false
		for id := range find(c, snap, state.Page{Namespace: c.listedNamespace(), Prefix: request.Prefix}) {
			if reply.Truncations[kind] = len(reply.Matches[kind]) == maxMatches; reply.Truncations[kind] {
				break
			}
			reply.Matches[kind] = append(reply.Matches[kind], id)
		}
	}
	return reply, nil
}
