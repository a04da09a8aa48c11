package command

import (
	"cmp"
	"context"
	"strings"

	"github.com/pannier-io/pannier/api"
)

// editingRole is the setup of a command that puts its flags into a role.
func editingRole(f *flags, find func(*call, []string) (*api.ACLRole, error)) action {
	out, policies := f.output(), f.list("policy", "Grant the policy `NAME`. These take the place of those that it had.")
	name, description := f.String("name", "", "Call it `NAME`."), f.String("description", "", "Describe it with `TEXT`.")
	return func(c *call, args []string) error {
		role, err := find(c, args)
		if err != nil {
			return err
		}
		if role.Name, role.Description = cmp.Or(*name, role.Name), cmp.Or(*description, role.Description); len(*policies) > 0 {
			role.Policies = linksTo(*policies)
		}
		if role, err = c.api.PutACLRole(c.ctx, role); err != nil {
			return err
		}
		return out.print(c, role, func() { c.printRole(role) })
	}
}

func linksTo(names []string) (links []api.ACLLink) {
	for _, name := range names {
		links = append(links, api.ACLLink{Name: name})
	}
	return links
}

func linkNames(links []api.ACLLink) string {
	var names []string
	for _, link := range links {
		names = append(names, link.Name)
	}
	return strings.Join(names, ",")
}

func (c *call) printRole(role *api.ACLRole) {
	c.fields(&table{{"ID", role.ID}, {"Name", role.Name}, {"Description", role.Description}, {"Policies", linkNames(role.Policies)}})
}

var aclRoleCreate = &spec{
	name:     "acl role create",
	summary:  "Make a role",
	examples: []string{"acl role create -name dba -policy storage-admin -policy readers"},
	setup: func(f *flags) action {
		return editingRole(f, func(*call, []string) (*api.ACLRole, error) { return &api.ACLRole{}, nil })
	},
}

var aclRoleUpdate = &spec{
	name:     "acl role update",
	args:     "ROLE",
	summary:  "Change a role, and so the rights of its tokens",
	examples: []string{"acl role update -policy readers dba"},
	setup: func(f *flags) action {
		return editingRole(f, func(c *call, args []string) (*api.ACLRole, error) {
			role, _, err := c.api.ACLRole(c.ctx, args[0], api.Query{})
			return role, err
		})
	},
}

var aclRoleList = &spec{
	name:     "acl role list",
	summary:  "List the roles",
	examples: []string{"acl role list"},
	setup: func(f *flags) action {
		return listing(f, (*api.Client).ACLRoles, "No roles", []string{"ID", "Name", "Description", "Policies"},
			func(r *api.ACLRole) []string { return []string{r.ID, r.Name, r.Description, linkNames(r.Policies)} })
	},
}

var aclRoleInfo = &spec{
	name:     "acl role info",
	args:     "ROLE",
	summary:  "Show a role, by its ID or its name",
	examples: []string{"acl role info dba"},
	setup:    func(f *flags) action { return showing(f, (*api.Client).ACLRole, (*call).printRole) },
}

var aclRoleDelete = &spec{
	name:     "acl role delete",
	args:     "ROLE",
	summary:  "Delete a role",
	examples: []string{"acl role delete dba"},
	setup: deleting("role", func(client *api.Client, ctx context.Context, word string) error { //nolint:revive // the order is that of a method
		role, _, err := client.ACLRole(ctx, word, api.Query{})
		if err != nil {
			return err
		}
		return client.DeleteACLRole(ctx, role.ID)
	}),
}
