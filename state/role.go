package state

import (
	"iter"
	"slices"

	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/errs"
)

var roles = &table[acl.Role]{
	id: roleTable, name: "roles", since: 2,
	key:     func(r *acl.Role) key { return keyOf(r.ID) },
	indexes: map[string]index[acl.Role]{"name": func(r *acl.Role) key { return keyOf(r.Name) }},
	stamp: func(r, old *acl.Role, c *Changes) {
		if r.CreateIndex, r.ModifyIndex = c.Index, c.Index; old != nil {
			r.CreateIndex = old.CreateIndex
		}
	},
}

// Role returns one ACL role.
func (s *Snapshot) Role(id string) *acl.Role { return roles.get(s, keyOf(id)) }

// RoleNamed returns the ACL role with the name.
func (s *Snapshot) RoleNamed(name string) *acl.Role { return roles.first(s, "name", keyOf(name)) }

// Roles lists ACL roles by ID.
func (s *Snapshot) Roles(p Page) iter.Seq[*acl.Role] { return roles.byID(s, p) }

// PoliciesOf returns the names of a token's own policies, and of its roles'.
func (s *Snapshot) PoliciesOf(token *acl.Token) []string {
	names := slices.Clip(token.Policies)
	for _, id := range token.Roles {
		if role := s.Role(id); role != nil {
			names = append(names, role.Policies...)
		}
	}
	return names
}

// PutRole adds an ACL role, which has been validated, or with Update replaces one.
type PutRole struct {
	Role   acl.Role
	Update bool
}

func (c *PutRole) apply(tx *txn) error {
	if c.Update && tx.Role(c.Role.ID) == nil {
		return errs.Errorf(errs.NotFound, "ACL role not found: %.140q", c.Role.ID)
	}
	if twin := tx.RoleNamed(c.Role.Name); twin != nil && twin.ID != c.Role.ID {
		return errs.Errorf(errs.Conflict, "a role with the name %q exists already", c.Role.Name)
	}
	if i := slices.IndexFunc(c.Role.Policies, func(name string) bool { return tx.Policy(name) == nil }); i >= 0 {
		return errs.Errorf(errs.Invalid, "there is no policy %.140q", c.Role.Policies[i])
	}
	roles.put(tx, &c.Role)
	return nil
}

// DeleteRole removes an ACL role. Its tokens lose what it granted.
type DeleteRole struct{ ID string }

func (c *DeleteRole) apply(tx *txn) error {
	role := tx.Role(c.ID)
	if role == nil {
		return errs.Errorf(errs.NotFound, "ACL role not found: %.140q", c.ID)
	}
	roles.remove(tx, role)
	return nil
}
