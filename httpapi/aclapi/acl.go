package aclapi

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/httpapi/present"
	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/parse/aclrules"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/errs"
)

func bootstrapACL(c *rest.Call) (any, error) {
	var request api.BootstrapRequest
	if len(c.Body) > 0 {
		if err := c.Decode(&request); err != nil {
			return nil, err
		}
	}
	return tokenReplies{c}.made(c.Server.Auth.Bootstrap(c.Context, request.BootstrapSecret))
}

// holdsPolicy reports whether the policy is among the caller's own.
func holdsPolicy(c *rest.Call, name string) bool {
	if c.Token == nil {
		return name == rest.AnonymousPolicy
	}
	return c.Token.Management || slices.Contains(c.Snapshot().PoliciesOf(c.Token), name)
}

func listPolicies(c *rest.Call, snap *state.Snapshot) (any, error) {
	return rest.Listing[acl.Policy, api.ACLPolicy]{
		Rows: rest.Only(func(name string) bool { return holdsPolicy(c, name) }, snap.Policies),
		ID:   func(p *acl.Policy) string { return p.Name }, View: policyStub,
	}.Page(c)
}

func policyStub(p *acl.Policy) *api.ACLPolicy {
	return &api.ACLPolicy{Name: p.Name, Description: p.Description, JobACL: (*api.JobACL)(p.Workload), Indexes: present.Indexes(p.CreateIndex, p.ModifyIndex)}
}

func getPolicy(c *rest.Call, snap *state.Snapshot) (any, error) {
	if !holdsPolicy(c, c.ID()) {
		return nil, rest.Denied("a policy that is not the token's own needs %s", rest.Management)
	}
	policy := snap.Policy(c.ID())
	if policy == nil {
		return nil, rest.NotFound("ACL policy", c.ID())
	}
	view := policyStub(policy)
	view.Rules = policy.Rules
	return view, nil
}

func applyPolicy(c *rest.Call) (any, error) {
	var given api.ACLPolicy
	if err := cmp.Or(c.Decode(&given), c.SameID("Name", &given.Name)); err != nil {
		return nil, err
	}
	if given.Name == "self" {
		return nil, rest.Invalid(`a policy cannot be named "self": that URL lists a token's own policies`)
	}
	attached, badJob := workloadOf(given.JobACL)
	_, warnings, err := aclrules.Parse(given.Rules)
	if err = cmp.Or(badJob, err); err != nil {
		return nil, err
	}
	index, err := c.Server.Auth.PutPolicy(c.Context, &acl.Policy{Name: given.Name, Description: given.Description, Rules: given.Rules, Workload: attached})
	if err != nil {
		return nil, err
	}
	c.SetIndex(index)
	return &api.Outcome{Changes: []string{fmt.Sprintf("wrote policy %q", given.Name)}, Warnings: present.Lines(warnings)}, nil
}

func workloadOf(given *api.JobACL) (attached *acl.Workload, err error) {
	switch {
	case given == nil || given.JobID == "" && given.Group == "" && given.Task == "":
	case given.Task != "" && given.Group == "":
		err = rest.Invalid("JobACL has a Task, and so needs a Group")
	default:
		attached = new(acl.Workload(*given))
		attached.Namespace = cmp.Or(attached.Namespace, structs.DefaultNamespace)
		err = cmp.Or(structs.ValidateID("JobACL.Namespace", attached.Namespace), structs.ValidateID("JobACL.JobID", attached.JobID))
	}
	return attached, err
}

func deletePolicy(c *rest.Call) (any, error) {
	return c.Wrote(c.Server.Auth.DeletePolicy(c.Context, c.ID()))
}

func tokenView(snap *state.Snapshot, t *acl.Token) *api.ACLToken {
	view := &api.ACLToken{
		AccessorID: t.AccessorID, Name: t.Name, Type: api.TokenClient, Policies: t.Policies, Global: t.Global,
		CreateTime: t.CreatedAt, Indexes: present.Indexes(t.CreateIndex, t.ModifyIndex),
	}
	for _, id := range t.Roles {
		if role := snap.Role(id); role != nil {
			view.Roles = append(view.Roles, api.ACLLink{ID: id, Name: role.Name})
		}
	}
	if t.Management {
		view.Type = api.TokenManagement
	}
	if !t.ExpiresAt.IsZero() {
		view.ExpirationTime, view.ExpirationTTL = &t.ExpiresAt, api.TTL(t.ExpiresAt.Sub(t.CreatedAt).Round(time.Second))
	}
	return view
}

func listTokens(c *rest.Call, snap *state.Snapshot) (any, error) {
	return rest.Listing[acl.Token, api.ACLToken]{
		Rows: snap.Tokens, ID: func(t *acl.Token) string { return t.AccessorID },
		View: func(t *acl.Token) *api.ACLToken { return tokenView(snap, t) },
	}.Page(c)
}

func getToken(c *rest.Call, snap *state.Snapshot) (any, error) {
	if c.Token == nil {
		return nil, rest.Denied("the request has no token")
	}
	accessor := c.ID()
	if accessor == "self" {
		accessor = c.Token.AccessorID
	}
	if accessor != c.Token.AccessorID && !c.Token.Management {
		return nil, rest.Denied("another token needs %s", rest.Management)
	}
	token := snap.Token(accessor)
	if token == nil {
		return nil, rest.NotFound("ACL token", accessor)
	}
	view := tokenView(snap, token)
	if view.SecretID = c.Server.Auth.SecretOf(token); accessor == c.Token.AccessorID {
		view.SecretID = rest.TokenOf(c.Request)
	}
	return view, nil
}

// putToken updates the token whose accessor is given, and makes one if none is.
func putToken(c *rest.Call) (any, error) {
	if c.ID() == "onetime" {
		return nil, errs.Errorf(errs.NotFound, "not supported: Pannier has no one-time tokens")
	}
	var given api.ACLToken
	if err := cmp.Or(c.Decode(&given), c.SameID("AccessorID", &given.AccessorID)); err != nil {
		return nil, err
	}
	if given.Type != api.TokenClient && given.Type != api.TokenManagement {
		return nil, rest.Invalid("Type must be %q or %q; it is %.40q", api.TokenClient, api.TokenManagement, given.Type)
	}
	roles, err := roleIDs(c.Snapshot(), given.Roles)
	if err != nil {
		return nil, err
	}
	token := acl.Token{
		AccessorID: given.AccessorID, Name: given.Name, Management: given.Type == api.TokenManagement,
		Global: given.Global, Policies: given.Policies, Roles: roles,
	}
	if token.AccessorID != "" {
		updated, err := c.Server.Auth.UpdateToken(c.Context, token)
		return tokenReplies{c}.made(updated, "", err)
	}
	ttl, err := tokenLifetime(c, &given)
	if err != nil {
		return nil, err
	}
	return tokenReplies{c}.made(c.Server.Auth.CreateToken(c.Context, token, ttl))
}

// tokenLifetime is zero for a token that never expires.
func tokenLifetime(c *rest.Call, given *api.ACLToken) (time.Duration, error) {
	ttl, bounds := time.Duration(given.ExpirationTTL), c.Config.ACL
	if until := present.ValueOf(given.ExpirationTime); !until.IsZero() {
		ttl = time.Until(until)
	} else if ttl == 0 {
		return 0, nil
	}
	if ttl <= 0 || ttl < bounds.TokenMinExpirationTTL || ttl > bounds.TokenMaxExpirationTTL {
		return 0, rest.Invalid("ExpirationTTL must be from %s to %s; it is %s", bounds.TokenMinExpirationTTL, bounds.TokenMaxExpirationTTL, ttl)
	}
	return ttl, nil
}

// tokenReplies words the results of the auth service, which its method takes whole.
type tokenReplies struct{ *rest.Call }

func (c tokenReplies) made(token *acl.Token, secret string, err error) (any, error) {
	if err != nil {
		return nil, err
	}
	c.SetIndex(token.ModifyIndex)
	view := tokenView(c.Snapshot(), token)
	view.SecretID = cmp.Or(secret, c.Server.Auth.SecretOf(token))
	return view, nil
}

func deleteToken(c *rest.Call) (any, error) {
	return c.Wrote(c.Server.Auth.DeleteToken(c.Context, c.ID()))
}

// withACLs is for the routes that mean nothing without them.
func withACLs(serve rest.Handler) rest.Handler {
	return func(c *rest.Call) (any, error) {
		if !c.ChecksTokens() {
			return nil, rest.Invalid("ACL support disabled: set acl { enabled = true } on every agent")
		}
		return serve(c)
	}
}
