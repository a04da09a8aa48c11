package command

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/pannier-io/pannier/api"
)

const exampleAccessor = "3f0c9a52-6c1e-4b7d-9d0a-8e2f5b41c7aa"

var aclTokenCreate = &spec{
	name:     "acl token create",
	summary:  "Make a token",
	examples: []string{"acl token create -name backups -policy storage-admin -ttl 8h"},
	setup: func(f *flags) action {
		f.forNomad("global")
		out, edit := f.output(), f.tokenFields()
		ttl := f.span("ttl", "Let it expire after `DURATION`.")
		return func(c *call, _ []string) error {
			token, err := c.api.CreateACLToken(c.ctx, edit(c, &api.ACLToken{Type: api.TokenClient, ExpirationTTL: api.TTL(*ttl)}))
			if err != nil {
				return err
			}
			return out.print(c, token, func() { c.printToken(token) })
		}
	},
}

var aclTokenUpdate = &spec{
	name:     "acl token update",
	args:     "ACCESSOR",
	summary:  "Change a token's name, type, policies or roles",
	examples: []string{"acl token update -policy readers " + exampleAccessor},
	setup: func(f *flags) action {
		out, edit := f.output(), f.tokenFields()
		return func(c *call, args []string) error {
			token, _, err := c.api.ACLToken(c.ctx, args[0], api.Query{})
			if err != nil {
				return err
			}
			if token, err = c.api.UpdateACLToken(c.ctx, edit(c, token)); err != nil {
				return err
			}
			return out.print(c, token, func() { c.printToken(token) })
		}
	},
}

// tokenFields returns a function that puts the flags that were given into a token.
func (f *flags) tokenFields() func(*call, *api.ACLToken) *api.ACLToken {
	name := f.String("name", "", "Call it `NAME`.")
	kind := f.String("type", "", "Make it of this `TYPE`: client, which a new token is, or management.")
	policies := f.list("policy", "Grant it the policy `NAME`.")
	roles := f.list("role-name", "Grant it the role `NAME`.")
	return func(c *call, token *api.ACLToken) *api.ACLToken {
		token.Name, token.Type = cmp.Or(*name, token.Name), cmp.Or(*kind, token.Type)
		if len(*policies) > 0 || token.Type == api.TokenManagement {
			token.Policies = *policies
		}
		if len(*roles) > 0 || token.Type == api.TokenManagement {
			token.Roles = linksTo(*roles)
		}
		for _, policy := range *policies {
			if _, _, err := c.api.ACLPolicy(c.ctx, policy, api.Query{}); notFound(err) {
				c.warn(fmt.Sprintf("there is no policy %q, so it grants nothing yet", policy))
			}
		}
		return token
	}
}

var aclTokenList = &spec{
	name:     "acl token list",
	summary:  "List the tokens",
	examples: []string{"acl token list"},
	setup: func(f *flags) action {
		return listing(f, (*api.Client).ACLTokens, "No tokens", []string{"Name", "Type", "Accessor ID", "Policies", "Expiry Time"},
			func(t *api.ACLToken) []string {
				return []string{t.Name, t.Type, t.AccessorID, strings.Join(t.Policies, ","), formatTime(deref(t.ExpirationTime))}
			})
	},
}

var aclTokenInfo = &spec{
	name:     "acl token info",
	args:     "ACCESSOR",
	summary:  "Show a token",
	examples: []string{"acl token info " + exampleAccessor},
	setup:    func(f *flags) action { return showing(f, (*api.Client).ACLToken, (*call).printToken) },
}

var aclTokenSelf = &spec{
	name:     "acl token self",
	summary:  "Show the token in use",
	examples: []string{"acl token self"},
	setup: func(f *flags) action {
		show := aclTokenInfo.setup(f)
		return func(c *call, _ []string) error { return show(c, []string{"self"}) }
	},
}

var aclTokenDelete = &spec{
	name:     "acl token delete",
	args:     "ACCESSOR",
	summary:  "Revoke a token",
	examples: []string{"acl token delete " + exampleAccessor},
	setup:    deleting("token", (*api.Client).DeleteACLToken),
}

func (c *call) printToken(token *api.ACLToken) {
	t := table{{"Accessor ID", token.AccessorID}}
	t.addIf("Secret ID", token.SecretID)
	t.add("Name", token.Name)
	t.add("Type", token.Type)
	t.add("Policies", strings.Join(token.Policies, ","))
	t.addIf("Roles", linkNames(token.Roles))
	t.add("Create Time", formatTime(token.CreateTime))
	t.add("Expiry Time", formatTime(deref(token.ExpirationTime)))
	c.fields(&t)
}
