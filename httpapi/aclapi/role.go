package aclapi

import (
	"cmp"
	"slices"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/acl"
)

func roleView(r *acl.Role) *api.ACLRole {
	return &api.ACLRole{
		ID: r.ID, Name: r.Name, Description: r.Description, Indexes: present.Indexes(r.CreateIndex, r.ModifyIndex),
		Policies: present.Each(r.Policies, func(name string) api.ACLLink { return api.ACLLink{Name: name} }),
	}
}

func holdsRole(c *rest.Call, id string) bool {
	return c.Token != nil && (c.Token.Management || slices.Contains(c.Token.Roles, id))
}

func listRoles(c *rest.Call, snap *state.Snapshot) (any, error) {
	return rest.Listing[acl.Role, api.ACLRole]{
		Rows: rest.Only(func(id string) bool { return holdsRole(c, id) }, snap.Roles),
		ID:   func(r *acl.Role) string { return r.ID }, View: roleView,
	}.Page(c)
}

func getRole(find func(*state.Snapshot, string) *acl.Role) rest.Reader {
	return func(c *rest.Call, snap *state.Snapshot) (any, error) {
		switch role := find(snap, c.ID()); {
		case !holdsRole(c, present.ValueOf(role).ID):
			return nil, rest.Denied("a role that is not the token's own needs %s", rest.Management)
		case role == nil:
			return nil, rest.NotFound("ACL role", c.ID())
		default:
			return roleView(role), nil
		}
	}
}

func putRole(c *rest.Call) (any, error) {
	var given api.ACLRole
	if err := cmp.Or(c.Decode(&given), c.SameID("ID", &given.ID)); err != nil {
		return nil, err
	}
	role, err := c.Server.Auth.PutRole(c.Context, acl.Role{
		ID: given.ID, Name: given.Name, Description: given.Description, Policies: present.Each(given.Policies, func(p api.ACLLink) string { return p.Name }),
	})
	if err != nil {
		return nil, err
	}
	c.SetIndex(role.ModifyIndex)
	return roleView(role), nil
}

func deleteRole(c *rest.Call) (any, error) {
	return c.Wrote(c.Server.Auth.DeleteRole(c.Context, c.ID()))
}

func roleIDs(snap *state.Snapshot, links []api.ACLLink) (ids []string, _ error) {
	for _, link := range links {
		role := snap.Role(link.ID)
		if link.ID == "" {
			role = snap.RoleNamed(link.Name)
		}
		if role == nil {
			return nil, rest.Invalid("there is no role %.140q", cmp.Or(link.ID, link.Name))
		} else if !slices.Contains(ids, role.ID) {
			ids = append(ids, role.ID)
		}
	}
	return ids, nil
}
