package httpapi

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/acl"
)

func bootstrapACL(c *call) (any, error) {
	var request api.BootstrapRequest
	if len(c.body) > 0 {
		if err := c.decode(&request); err != nil {
			return nil, err
		}
	}
	return c.madeToken(c.server.Auth.Bootstrap(c.ctx, request.BootstrapSecret))
}

// holdsPolicy reports whether the policy is among the caller's own.
func (c *call) holdsPolicy(name string) bool {
	if c.token == nil {
		return name == anonymousPolicy
	}
	return c.token.Management || slices.Contains(c.token.Policies, name)
}

func listPolicies(c *call, snap *state.Snapshot) (any, error) {
	return listing[acl.Policy, api.ACLPolicy]{
		rows: snap.Policies,
		id:   func(p *acl.Policy) string { return p.Name },
		view: func(p *acl.Policy) *api.ACLPolicy {
			if !c.holdsPolicy(p.Name) {
				return nil
			}
			return policyStub(p)
		},
	}.page(c)
}

func policyStub(p *acl.Policy) *api.ACLPolicy {
	return &api.ACLPolicy{Name: p.Name, Description: p.Description, Indexes: indexes(p.CreateIndex, p.ModifyIndex)}
}

func getPolicy(c *call, snap *state.Snapshot) (any, error) {
	if !c.holdsPolicy(c.id()) {
		return nil, denied("a policy that is not the token's own needs %s", management)
	}
	policy := snap.Policy(c.id())
	if policy == nil {
		return nil, notFound("ACL policy", c.id())
	}
	view := policyStub(policy)
	view.Rules = policy.Rules
	return view, nil
}

func applyPolicy(c *call) (any, error) {
	var given struct {
		api.ACLPolicy
		JobACL struct{ Namespace, JobID string }
	}
	if err := cmp.Or(c.decode(&given), c.sameID("Name", &given.Name)); err != nil {
		return nil, err
	}
	switch {
	case given.Name == "self":
		return nil, invalid(`a policy cannot be named "self": that URL lists a token's own policies`)
	case given.JobACL.JobID != "":
		return nil, invalid("JobACL cannot be set: Pannier gives tasks no identity")
	}
	_, warnings, err := parseRules(given.Rules)
	if err != nil {
		return nil, err
	}
	index, err := c.server.Auth.PutPolicy(c.ctx, &acl.Policy{Name: given.Name, Description: given.Description, Rules: given.Rules})
	if err != nil {
		return nil, err
	}
	c.setIndex(index)
	return &api.Outcome{Changes: []string{fmt.Sprintf("wrote policy %q", given.Name)}, Warnings: lines(warnings)}, nil
}

func deletePolicy(c *call) (any, error) { return c.wrote(c.server.Auth.DeletePolicy(c.ctx, c.id())) }

func tokenView(t *acl.Token) *api.ACLToken {
	view := &api.ACLToken{
		AccessorID: t.AccessorID, Name: t.Name, Type: api.TokenClient, Policies: t.Policies, Global: t.Global,
		CreateTime: t.CreatedAt, Indexes: indexes(t.CreateIndex, t.ModifyIndex),
	}
	if t.Management {
		view.Type = api.TokenManagement
	}
	if !t.ExpiresAt.IsZero() {
		view.ExpirationTime, view.ExpirationTTL = &t.ExpiresAt, api.TTL(t.ExpiresAt.Sub(t.CreatedAt).Round(time.Second))
	}
	return view
}

func listTokens(c *call, snap *state.Snapshot) (any, error) {
	return listing[acl.Token, api.ACLToken]{
		rows: snap.Tokens, id: func(t *acl.Token) string { return t.AccessorID }, view: tokenView,
	}.page(c)
}

func getToken(c *call, snap *state.Snapshot) (any, error) {
	if c.token == nil {
		return nil, denied("the request has no token")
	}
	accessor := c.id()
	if accessor == "self" {
		accessor = c.token.AccessorID
	}
	if accessor != c.token.AccessorID && !c.token.Management {
		return nil, denied("another token needs %s", management)
	}
	token := snap.Token(accessor)
	if token == nil {
		return nil, notFound("ACL token", accessor)
	}
	view := tokenView(token)
	if accessor == c.token.AccessorID {
		view.SecretID = tokenOf(c.r)
	}
	return view, nil
}

// putToken updates the token whose accessor is given, and makes one if none is.
func putToken(c *call) (any, error) {
	var given struct {
		api.ACLToken
		Roles []struct{}
	}
	if err := cmp.Or(c.decode(&given), c.sameID("AccessorID", &given.AccessorID)); err != nil {
		return nil, err
	}
	switch {
	case given.Type != api.TokenClient && given.Type != api.TokenManagement:
		return nil, invalid("Type must be %q or %q; it is %.40q", api.TokenClient, api.TokenManagement, given.Type)
	case len(given.Roles) > 0:
		return nil, invalid("Roles cannot be set: Pannier has no roles, so name the policies")
	}
	token := acl.Token{
		AccessorID: given.AccessorID, Name: given.Name, Management: given.Type == api.TokenManagement,
		Global: given.Global, Policies: given.Policies,
	}
	if token.AccessorID != "" {
		updated, err := c.server.Auth.UpdateToken(c.ctx, token)
		return c.madeToken(updated, "", err)
	}
	ttl, err := c.lifetime(&given.ACLToken)
	if err != nil {
		return nil, err
	}
	return c.madeToken(c.server.Auth.CreateToken(c.ctx, token, ttl))
}

// lifetime is zero for a token that never expires.
func (c *call) lifetime(given *api.ACLToken) (time.Duration, error) {
	ttl, bounds := time.Duration(given.ExpirationTTL), c.config.Agent.ACL
	if until := valueOf(given.ExpirationTime); !until.IsZero() {
		ttl = time.Until(until)
	} else if ttl == 0 {
		return 0, nil
	}
	if ttl <= 0 || ttl < bounds.TokenMinExpirationTTL || ttl > bounds.TokenMaxExpirationTTL {
		return 0, invalid("ExpirationTTL must be from %s to %s; it is %s", bounds.TokenMinExpirationTTL, bounds.TokenMaxExpirationTTL, ttl)
	}
	return ttl, nil
}

func (c *call) madeToken(token *acl.Token, secret string, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	c.setIndex(token.ModifyIndex)
	view := tokenView(token)
	view.SecretID = secret
	return view, nil
}

func deleteToken(c *call) (any, error) { return c.wrote(c.server.Auth.DeleteToken(c.ctx, c.id())) }
