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
	api.SearchJobs:        inNamespaces((*state.Snapshot).UserJobs, func(j *workload.Job) string { return j.ID }, acl.ListJobs, acl.ReadJob),
	api.SearchAllocs:      inNamespaces((*state.Snapshot).Allocs, func(a *workload.Allocation) string { return string(a.ID) }, acl.ReadJob),
	api.SearchEvals:       inNamespaces((*state.Snapshot).Evals, func(e *workload.Evaluation) string { return string(e.ID) }, acl.ReadJob),
	api.SearchVolumes:     inNamespaces((*state.Snapshot).Volumes, func(v *structs.Volume) string { return v.Spec.ID }, rest.ListVolumes...),
	api.SearchNodes:       inScope((*state.Snapshot).Nodes, func(n *structs.Node) string { return string(n.ID) }, acl.Node, acl.Read),
	api.SearchPlugins:     inScope((*state.Snapshot).Plugins, func(p *structs.Plugin) string { return string(p.ID) }, acl.Plugin, acl.List),
	api.SearchDeployments: inNamespaces((*state.Snapshot).Deployments, func(d *workload.Deployment) string { return string(d.ID) }, acl.ReadJob),
	api.SearchNodePools: func(c *rest.Call, snap *state.Snapshot, page state.Page) iter.Seq[string] {
		page.Keep = func(name string) bool { return c.Rights.AllowsOnNodePool(name, acl.ReadPool) }
		return idsOf(snap.NodePools(page), func(p *structs.NodePool) string { return p.Name })
	},
	api.SearchNamespaces: func(c *rest.Call, snap *state.Snapshot, page state.Page) iter.Seq[string] {
		page.Keep = c.Rights.Sees
		return idsOf(snap.Namespaces(page), func(n *structs.Namespace) string { return n.Name })
	},
}

// absentKinds are Nomad's, and never match.
var absentKinds = []api.SearchContext{"host_volumes", "vars", "scaling_policy", "quotas", "recommendations"}

type lister[Row any] func(*state.Snapshot, state.Page) iter.Seq[*Row]

func inNamespaces[Row any](rows lister[Row], id func(*Row) string, anyOf ...acl.Capability) finder {
	return func(c *rest.Call, snap *state.Snapshot, page state.Page) iter.Seq[string] {
		page.Visible = func(namespace string) bool { return c.Rights.Allows(namespace, anyOf...) }
		return idsOf(rows(snap, page), id)
	}
}

func inScope[Row any](rows lister[Row], id func(*Row) string, scope acl.Scope, level acl.Level) finder {
	return func(c *rest.Call, snap *state.Snapshot, page state.Page) iter.Seq[string] {
		if !c.Rights.Has(scope, level) {
			return func(func(string) bool) {}
		}
		return idsOf(rows(snap, page), id)
	}
}

func idsOf[Row any](rows iter.Seq[*Row], id func(*Row) string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for row := range rows {
			if !yield(id(row)) {
				return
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
