package rest

import (
	"net/http"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad/identity"
	"github.com/pannier-io/pannier/structs/acl"
)

// anonymousPolicy, if it exists, is granted to requests with no token.
const AnonymousPolicy = "anonymous"

func TokenOf(r *http.Request) string {
	if token := r.Header.Get(api.HeaderToken); token != "" {
		return token
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// ChecksTokens reports whether ACLs are in force: by the agent's file, or because the cluster has had its first token.
func (a *Agent) ChecksTokens() bool {
	return a.Config.ACL.Enabled || a.Server != nil && a.Server.HasACLs() || a.Client != nil && a.Client.HasACLs()
}

// Authorize finds the request's rights as they are now, and checks them against the route's permission.
func (c *Call) Authorize() (err error) {
	needs := c.Needs
	switch secret, fromTask := TokenOf(c.Request), c.Request.Header.Get(wire.HeaderTaskAPI) != ""; {
	case !c.ChecksTokens() && !fromTask:
		c.Rights = acl.Management()
	case needs.Kind == KindPublic && !fromTask:
		c.Rights = acl.New()
	case secret == "" && fromTask:
		return Denied("a task's socket needs a token, such as that of its identity")
	case identity.IsToken(secret) && c.Server != nil:
		if c.Rights, err = c.resolveTask(secret); err != nil {
			return err
		}
	default:
		if c.Token, c.Rights, err = c.resolve(secret); err != nil {
			return err
		}
	}
	switch {
	case needs.MetBy(c.Rights, c.Namespace()):
		return nil
	case needs.Kind == kindNamed || needs.Kind == kindListed:
		return Denied("in namespace %.140q this needs %s", c.Namespace(), needs)
	}
	return Denied("this needs %s", needs)
}

func (a *Agent) resolveTask(token string) (rights *acl.ACL, _ error) {
	claims, err := a.Server.Identity.Verify(token)
	if err == nil {
		rights, err = a.Snapshot().TaskRights(claims.Alloc, claims.Task, a.policies.get)
	}
	if err != nil {
		return nil, Denied("%v", err)
	}
	return rights, nil
}

func (a *Agent) resolve(secret string) (token *acl.Token, rights *acl.ACL, err error) {
	if a.Server == nil {
		return nil, nil, Denied("only a server can check a token")
	}
	snap := a.Snapshot()
	names := []string{AnonymousPolicy}
	switch {
	case secret != "":
		if token, err = a.Server.Auth.ResolveToken(secret); err != nil {
			return nil, nil, Denied("the token is unknown or has expired")
		}
		if token.Management {
			return token, acl.Management(), nil
		}
		names = snap.PoliciesOf(token)
	case snap.Policy(AnonymousPolicy) == nil:
		return nil, nil, Denied("this cluster needs an ACL token")
	}
	var policies []*acl.Rules
	for _, name := range names {
		stored := snap.Policy(name)
		if stored == nil {
			continue
		}
		policy, err := a.policies.get(stored.Rules)
		if err != nil {
			// Leaving it out could leave out a deny.
			return nil, nil, Denied("this server cannot read the policy %q", name)
		}
		policies = append(policies, policy)
	}
	return token, acl.New(policies...), nil
}
