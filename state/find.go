package state

import (
	"iter"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/workload"
)

// AllocQuery narrows a list of allocations by each field that is set.
type AllocQuery struct {
	Job structs.JobKey
	// CreatedSince is an index. The older ones are read too.
	CreatedSince uint64
	Eval         structs.EvalID
	Node         structs.NodeID
}

// FindAllocs lists allocations by ID.
func (s *Snapshot) FindAllocs(q AllocQuery, p Page) iter.Seq[*workload.Allocation] {
	var all []anyOf
	if q.Job != (structs.JobKey{}) {
		ofJob := func(age string) source { return allocs.source("job", keyOf(q.Job.Namespace, q.Job.ID, age)) }
		all = append(all, anyOf{ofJob("past"), ofJob("present")})
	}
	if q.Eval != "" {
		all = append(all, anyOf{allocs.source("eval", keyOf(string(q.Eval)))})
	}
	if q.Node != "" {
		all = append(all, anyOf{allocs.source("node", keyOf(string(q.Node), "active")), allocs.source("node", keyOf(string(q.Node), "ended"))})
	}
	if from := allocs.source("namespace", nil); s.leavesOut(from, p) {
		var shown anyOf
		for namespace := range s.namespacesIn(from, p, span{}) {
			shown = append(shown, allocs.source("namespace", keyOf(namespace)))
		}
		all = append(all, shown)
	}
	return filter(allocs.selectByID(s, p, all...), func(a *workload.Allocation) bool { return a.CreateIndex >= q.CreatedSince })
}

// leavesOut reports whether the page may lack a namespace with which the source's keys go on.
func (s *Snapshot) leavesOut(from source, p Page) bool {
	return p.Namespace != "" || p.Visible != nil && slices.ContainsFunc(slices.Collect(s.nextParts(from, span{})), func(n string) bool { return !p.Visible(n) })
}

// EvalQuery narrows a list of evaluations by each field that is set.
type EvalQuery struct {
	JobID  string
	Status workload.EvalStatus
}

// FindEvals lists evaluations by ID.
func (s *Snapshot) FindEvals(q EvalQuery, p Page) iter.Seq[*workload.Evaluation] {
	from := evals.source("status", nil)
	if q == (EvalQuery{}) && !s.leavesOut(from, p) {
		return evals.byID(s, p)
	}
	var ofJob, inStatus anyOf
	for namespace := range s.namespacesIn(from, p, span{}) {
		ofJob = append(ofJob, evals.source("job", keyOf(namespace, q.JobID)))
		statuses := just(string(q.Status))
		if q.Status == "" {
			statuses = s.nextParts(evals.source("status", keyOf(namespace)), span{})
		}
		for status := range statuses {
			inStatus = append(inStatus, evals.source("status", keyOf(namespace, status)))
		}
	}
	switch {
	case q.JobID == "":
		return evals.selectByID(s, p, inStatus)
	case q.Status == "":
		return evals.selectByID(s, p, ofJob)
	}
	return evals.selectByID(s, p, ofJob, inStatus)
}

// NodeQuery narrows a list of nodes by each field that is set.
type NodeQuery struct {
	Status structs.NodeStatus
	// Plugin has its node role there.
	Plugin structs.PluginID
	// Text is any part of the ID, the name or the address, in either case. The nodes without it are read too.
	Text string
	// The list starts at the node with this name and ID.
	FromName string
	FromID   structs.NodeID
}

// FindNodes lists nodes by name, then ID. Of the page it takes the direction, and the prefix, which is of names.
func (s *Snapshot) FindNodes(q NodeQuery, p Page) iter.Seq[*structs.Node] {
	sel := selection{parts: 2, all: []anyOf{{nodes.source("name", nil)}}}
	if q.Status != "" {
		sel.all = []anyOf{{nodes.source("status", keyOf(string(q.Status)))}}
	}
	if q.Plugin != "" {
		hosts := s.open(anyOf{instances.source(primary, keyOf(string(q.Plugin), string(structs.PluginNode)))}, 1, "")
		sel.keep = func(position string) bool { return hosts.have(position[len(leading(position, 1)):]) }
	}
	within := spanOf(p.Prefix, p.Reverse)
	if q.FromID != "" {
		within = within.startAt(string(keyOf(q.FromName, string(q.FromID))))
	}
	text := strings.ToLower(q.Text)
	hasText := func(field string) bool { return strings.Contains(strings.ToLower(field), text) }
	return filter(nodes.selected(s, sel, just(within)), func(n *structs.Node) bool {
		return hasText(string(n.ID)) || hasText(n.Info.Name) || hasText(n.Info.Address)
	})
}
