package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pannier-io/pannier/api"
)

// maxChoices is how many matches of a prefix are shown.
const maxChoices = 20

// match is something that a prefix fits.
type match struct{ id, namespace, detail string }

// lister reads a page of a list.
type lister[T any] func(context.Context, api.Query) ([]T, api.Meta, error)

// all reads every page of a list.
func all[T any](c *call, list lister[T], q api.Query) ([]T, error) {
	return api.All(q, func(q api.Query) ([]T, api.Meta, error) { return list(c.ctx, q) })
}

// resolve finds the one object of a list whose ID is, or starts with, the prefix.
func resolve[T any](c *call, kind, prefix string, list lister[T], describe func(T) match) (match, error) {
	found, _, err := list(c.ctx, api.Query{Prefix: prefix, PerPage: 1000})
	if err != nil {
		return match{}, err
	}
	var matches []match
	for _, one := range found {
		matches = append(matches, describe(one))
	}
	return pick(kind, prefix, matches)
}

func pick(kind, prefix string, matches []match) (match, error) {
	if exact := slices.DeleteFunc(slices.Clone(matches), func(m match) bool { return m.id != prefix }); len(exact) > 0 {
		matches = exact
	}
	switch len(matches) {
	case 0:
		return match{}, fmt.Errorf("no %s matches %q", kind, prefix)
	case 1:
		return matches[0], nil
	}
	var choices table
	for _, m := range matches[:min(len(matches), maxChoices)] {
		choices.add(slices.DeleteFunc([]string{m.id, m.namespace, m.detail}, func(cell string) bool { return cell == "" })...)
	}
	if len(matches) > maxChoices {
		choices.add("...")
	}
	return match{}, fmt.Errorf("%q matches more than one %s:\n%s", prefix, kind, strings.Join(choices.lines("  "), "\n"))
}

func (c *call) volumes(filter api.VolumeFilter) lister[*api.VolumeStub] {
	return func(ctx context.Context, q api.Query) ([]*api.VolumeStub, api.Meta, error) {
		return c.api.Volumes(ctx, filter, q)
	}
}

// findVolume returns the volume's whole ID, and the call in its namespace.
func (c *call) findVolume(prefix string) (*call, string, error) {
	m, err := resolve(c, "volume"+c.where(), prefix, c.volumes(api.VolumeFilter{}), func(v *api.VolumeStub) match {
		return match{v.ID, v.Namespace, v.PluginID}
	})
	if err != nil {
		if host, missing := c.findHostVolume(prefix); missing == nil {
			m, err = host, nil
		}
	}
	return c.in(m.namespace), m.id, err
}

func (c *call) findJob(prefix string) (*call, string, error) {
	m, err := resolve(c, "job"+c.where(), prefix, c.api.Jobs, func(j *api.JobStub) match { return match{j.ID, j.Namespace, j.Status} })
	return c.in(m.namespace), m.id, err
}

// findAlloc looks in every namespace, since an allocation's ID is unique across them.
func (c *call) findAlloc(prefix string) (*call, *api.Alloc, error) {
	m, err := resolve(c, "allocation", prefix, c.api.In(api.AllNamespaces).Allocs, func(a *api.AllocStub) match {
		return match{a.ID, a.Namespace, a.Name}
	})
	if err != nil {
		return nil, nil, err
	}
	c = c.in(m.namespace)
	alloc, _, err := c.api.Alloc(c.ctx, m.id, api.Query{})
	return c, alloc, err
}

func (c *call) findPlugin(prefix string) (string, error) {
	m, err := resolve(c, "plugin", prefix, c.api.Plugins, func(p *api.PluginStub) match { return match{id: p.ID, detail: p.Provider} })
	return m.id, err
}

// findNode takes a node's name, or at least the given number of characters of its ID.
func (c *call) findNode(word string, shortest int) (*api.Node, error) {
	nodes, err := all(c, c.api.Nodes, api.Query{})
	if err != nil {
		return nil, err
	}
	var named, prefixed []match
	for _, n := range nodes {
		m := match{id: n.ID, detail: n.Name + " (" + n.Status + ")"}
		if n.Name == word {
			named = append(named, m)
		} else if strings.HasPrefix(n.ID, word) {
			prefixed = append(prefixed, m)
		}
	}
	if len(named) == 0 && len(prefixed) > 0 && len(word) < shortest {
		return nil, fmt.Errorf("%q is too short for this command: give the node's name, or at least %d characters of its ID", word, shortest)
	}
	if len(named) > 0 {
		prefixed = named
	}
	m, err := pick("node", word, prefixed)
	if err != nil {
		return nil, err
	}
	node, _, err := c.api.Node(c.ctx, m.id, api.Query{})
	return node, err
}

func (f *flags) self() *bool {
	return f.Bool("self", false, "Act on the node of the agent that answers.")
}

// givenNode returns the node that the argument or -self names.
func (c *call) givenNode(args []string, self bool) (*api.Node, error) {
	if self == (len(args) > 0) {
		return nil, usagef("give either NODE or -self")
	}
	if !self {
		return c.findNode(args[0], 1)
	}
	agent, err := c.api.Self(c.ctx)
	if err != nil {
		return nil, err
	}
	id := agent.Stats["client"]["node_id"]
	if id == "" {
		return nil, errors.New("-self needs an agent that runs a client")
	}
	node, _, err := c.api.Node(c.ctx, id, api.Query{})
	return node, err
}

// where completes a message about something that was looked for.
func (c *call) where() string {
	if c.allNamespaces() {
		return ""
	}
	return fmt.Sprintf(" in namespace %q", c.api.Namespace())
}

// wholeID explains a 404 to a user who gave a prefix to a command that takes none.
func (c *call) wholeID(err error, kind api.SearchContext, id string) error {
	if !notFound(err) {
		return err
	}
	found, searchErr := c.api.Search(c.ctx, id, kind)
	if searchErr != nil || len(found.Matches[kind]) == 0 || slices.Contains(found.Matches[kind], id) {
		return err
	}
	return fmt.Errorf("%w\nThis command takes a whole ID, such as %q", err, found.Matches[kind][0])
}

// filter declares the flag that narrows a list.
func (f *flags) filter() *api.Query {
	var q api.Query
	f.StringVar(&q.Filter, "filter", "", "List only what the go-bexpr `EXPRESSION` fits.")
	return &q
}

// withNamespaces drops a table's second column, which holds namespaces, unless
// the call spans them all.
func (c *call) withNamespaces(t *table) *table {
	if !c.allNamespaces() {
		for i, row := range *t {
			(*t)[i] = slices.Delete(row, 1, 2)
		}
	}
	return t
}
