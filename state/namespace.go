package state

import (
	"iter"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

var namespaces = &table[structs.Namespace]{
	id: namespaceTable, name: "namespaces",
	key: func(n *structs.Namespace) key { return keyOf(n.Name) },
	stamp: func(n, old *structs.Namespace, c *Changes) {
		if n.CreateIndex, n.ModifyIndex = c.Index, c.Index; old != nil {
			n.CreateIndex = old.CreateIndex
		}
	},
	log: func(c *Changes) *[]Change[structs.Namespace] { return &c.Namespaces },
}

// Namespace returns one namespace.
func (s *Snapshot) Namespace(name string) *structs.Namespace { return namespaces.get(s, keyOf(name)) }

// Namespaces lists namespaces by name.
func (s *Snapshot) Namespaces(p Page) iter.Seq[*structs.Namespace] { return namespaces.byID(s, p) }

func (s *Snapshot) needNamespace(name string) error {
	if s.Namespace(name) == nil {
		return errs.Errorf(errs.Invalid, "namespace %q does not exist", name)
	}
	return nil
}

// PutNamespace adds or replaces a namespace.
type PutNamespace struct{ Namespace structs.Namespace }

func (c *PutNamespace) apply(tx *txn) error {
	if err := c.Namespace.Validate(); err != nil {
		return err
	}
	namespaces.put(tx, &c.Namespace)
	return nil
}

// DeleteNamespace removes a namespace that holds nothing but finished work.
type DeleteNamespace struct{ Name string }

func (c *DeleteNamespace) apply(tx *txn) error {
	namespace := tx.Namespace(c.Name)
	holds := func(what, name string) error {
		return errs.Errorf(errs.Conflict, "namespace %q cannot be deleted: it holds %s %q", c.Name, what, name)
	}
	switch {
	case namespace == nil:
		return errs.Errorf(errs.NotFound, "namespace %q not found", c.Name)
	case c.Name == structs.DefaultNamespace:
		return errs.Errorf(errs.Invalid, "the default namespace cannot be deleted")
	}
	if v := firstOf(tx.Volumes(Page{Namespace: c.Name})); v != nil {
		return holds("volume", v.Spec.ID)
	}
	if snapshot := snapshots.first(&tx.Snapshot, "volume", keyOf(c.Name)); snapshot != nil {
		return holds("snapshot", snapshot.Key.Name)
	}
	if r := firstOf(tx.Repositories(Page{Namespace: c.Name})); r != nil {
		return holds("backup repository", r.Name)
	}
	if v := firstOf(tx.Variables(Page{Namespace: c.Name})); v != nil {
		return holds("variable", v.Path)
	}
	for job := range tx.Jobs(Page{Namespace: c.Name}) {
		if !job.Stop {
			return holds("job", job.ID)
		}
		tx.removeJob(job)
	}
	tx.forgetReplacements(c.Name, 0)
	if err := tx.releaseNamespace(c.Name); err != nil {
		return err
	}
	tx.disown(c.Name)
	tx.dropPluginOwner(c.Name)
	namespaces.remove(tx, namespace)
	return nil
}
