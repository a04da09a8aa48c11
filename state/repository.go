package state

import (
	"cmp"
	"fmt"
	"iter"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

var repositories = &table[structs.Repository]{
	id: repositoryTable, name: "repositories", since: 2,
	key:     func(r *structs.Repository) key { return repositoryKey(r.Key()) },
	indexes: map[string]index[structs.Repository]{bySource: sourceIndex(func(r *structs.Repository) *structs.SecretSource { return r.SecretsFrom })},
	stamp: func(r, old *structs.Repository, c *Changes) {
		if r.CreateIndex, r.ModifyIndex = c.Index, c.Index; old != nil {
			r.CreateIndex = old.CreateIndex
		}
	},
	log: func(c *Changes) *[]Change[structs.Repository] { return &c.Repositories },
}

func repositoryKey(k structs.RepositoryKey) key { return keyOf(k.Namespace, k.Name) }

// Repository returns one repository of backups.
func (s *Snapshot) Repository(k structs.RepositoryKey) *structs.Repository {
	return repositories.get(s, repositoryKey(k))
}

// Repositories lists repositories by namespace and name.
func (s *Snapshot) Repositories(p Page) iter.Seq[*structs.Repository] {
	return repositories.byName(s, primary, key{}, p)
}

// NeedRepository returns the repository, or an errs.NotFound.
func (s *Snapshot) NeedRepository(k structs.RepositoryKey) (*structs.Repository, error) {
	r := s.Repository(k)
	if r == nil {
		return nil, errs.Errorf(errs.NotFound, "backup repository not found: %.140q in namespace %.140q", k.Name, k.Namespace)
	}
	return r, nil
}

// NeedRepositorySecrets refuses a repository whose password or env cannot be opened.
func (s *Snapshot) NeedRepositorySecrets(r *structs.Repository) error {
	if lost := s.LostOf(r.Secrets(), nil); lost != nil {
		return errs.Errorf(errs.Conflict, "repository %q needs %s: apply its file again, or import the key with `pannier operator keys import FILE`", r.Name, lost)
	}
	return nil
}

// RepositoryExcludes says why the node cannot use the repository, or returns "".
func (s *Snapshot) RepositoryExcludes(r *structs.Repository, node *structs.Node) string {
	switch owner, driver := s.folderNode(r), node.Info.Drivers[workload.DriverCopier]; {
	case owner != "" && owner != node.ID:
		return fmt.Sprintf("repository %s is a folder on node %s", r.Name, owner.Short())
	case !node.Has(structs.FeatureCopier):
		return "the node is too old to run a copier: upgrade it"
	case node.Info.Attributes[structs.ResticAttribute] == "":
		return "restic is not installed, or not on the agent's PATH"
	case !driver.Healthy:
		return "the node cannot run a copier: " + driver.Description
	}
	return ""
}

// folderNode returns the node that a folder belongs to or, until it has one, that is about to write it first.
func (s *Snapshot) folderNode(r *structs.Repository) structs.NodeID {
	if !r.OnOneNode() || r.Node != "" {
		return r.Node
	}
	for c := range s.repositoryCopiers(r.Key()) {
		if c.Node != "" {
			return c.Node
		}
	}
	return ""
}

func checkOperator(r *structs.Repository, caller structs.Caller) error {
	if r == nil || caller.MaySteer() {
		return nil
	}
	if why := r.NeedsOperator(); why != "" {
		return errs.Errorf(errs.Denied, "Permission denied: repository %q %s, so this needs operator:write", r.Name, why)
	}
	return nil
}

func (s *Snapshot) checkNoCopier(r *structs.Repository, what string) error {
	if c := firstOf(s.repositoryCopiers(r.Key())); c != nil {
		return errs.Errorf(errs.Conflict, "repository %q cannot be %s while %s is using it", r.Name, what, c.Order.Key.Name)
	}
	return nil
}

// PutRepository adds or replaces a repository. A new URL has to lead to the same repository as the old one did.
type PutRepository struct {
	Repository structs.Repository
	Caller     structs.Caller
}

func (c *PutRepository) apply(tx *txn) error {
	r := &c.Repository
	old := tx.Repository(r.Key())
	if err := cmp.Or(r.Validate(), tx.needNamespace(r.Namespace), checkOperator(r, c.Caller), checkOperator(old, c.Caller), tx.checkApartFromState(r, c.Caller)); err != nil {
		return err
	}
	if r.Node != "" {
		if _, err := tx.needNode(r.Node); err != nil {
			return err
		}
	}
	if r.ID, r.Users = "", nil; old != nil {
		if r.ID, r.Users = old.ID, old.Users; r.OnOneNode() {
			r.Node = cmp.Or(r.Node, old.Node)
		}
		if r.URL != old.URL || r.Shared != old.Shared || r.Node != old.Node {
			if err := tx.checkNoCopier(old, "moved"); err != nil {
				return err
			}
		}
	}
	repositories.put(tx, r)
	return nil
}

// DeleteRepository forgets a repository, and leaves all that is in it.
type DeleteRepository struct {
	Repository structs.RepositoryKey
	Caller     structs.Caller
}

func (c *DeleteRepository) apply(tx *txn) error {
	r, err := tx.NeedRepository(c.Repository)
	if err != nil {
		return err
	}
	if err := cmp.Or(checkOperator(r, c.Caller), tx.checkNoCopier(r, "deleted")); err != nil {
		return err
	}
	repositories.remove(tx, r)
	return tx.releaseRepository(c.Repository)
}

// NoteRepository records which repository was found at the URL and, for a folder, on which node.
type NoteRepository struct {
	Repository structs.RepositoryKey
	URL, ID    string
	Node       structs.NodeID
}

func (c *NoteRepository) apply(tx *txn) error {
	r, err := tx.NeedRepository(c.Repository)
	if err != nil {
		return err
	}
	next := *r
	if next.ID = c.ID; r.OnOneNode() {
		next.Node = cmp.Or(c.Node, r.Node)
	}
	switch {
	case structs.ValidateID("ID", c.ID) != nil:
		return errs.Errorf(errs.Invalid, "%.140q is not a repository's ID", c.ID)
	case tx.StateBackups().Meets(&next) == "place":
		return errs.Failed(errs.ReasonOtherRepository, "repository %q leads to that of the cluster's state, which no namespace may share", r.Name)
	case r.URL != c.URL, r.ID != "" && r.ID != next.ID, r.Node != "" && r.Node != next.Node:
		return errs.Failed(errs.ReasonOtherRepository, "repository %q has meanwhile come to mean another place", r.Name)
	case r.ID != next.ID || r.Node != next.Node:
		repositories.put(tx, &next)
	}
	return nil
}
