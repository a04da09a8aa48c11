package httpapi

import (
	"net/http"
	"strings"

	"github.com/pannier-io/pannier/api"
	"github.com/pannier-io/pannier/structs/acl"
)

// anonymousPolicy, if it exists, is granted to requests with no token.
const anonymousPolicy = "anonymous"

func tokenOf(r *http.Request) string {
	if token := r.Header.Get(api.HeaderToken); token != "" {
		return token
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// authorize finds the request's rights as they are now, and checks them against the route's permission.
func (c *call) authorize() (err error) {
	needs := c.route.needs
	switch {
	case !c.config.Agent.ACL.Enabled:
		c.rights = acl.Management()
	case needs.kind == kindPublic:
		c.rights = acl.New()
	default:
		if c.token, c.rights, err = c.resolve(tokenOf(c.r)); err != nil {
			return err
		}
	}
	switch {
	case needs.metBy(c.rights, c.namespace()):
		return nil
	case needs.kind == kindNamed || needs.kind == kindListed:
		return denied("in namespace %.140q this needs %s", c.namespace(), needs)
	}
	return denied("this needs %s", needs)
}

func (a *API) resolve(secret string) (token *acl.Token, rights *acl.ACL, err error) {
	if a.server == nil {
		return nil, nil, denied("only a server can check a token")
	}
	snap := a.snapshot()
	names := []string{anonymousPolicy}
	switch {
	case secret != "":
		if token, err = a.server.Auth.ResolveToken(secret); err != nil {
			return nil, nil, denied("the token is unknown or has expired")
		}
		if token.Management {
			return token, acl.Management(), nil
		}
		names = token.Policies
	case snap.Policy(anonymousPolicy) == nil:
		return nil, nil, denied("this cluster needs an ACL token")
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
			return nil, nil, denied("this server cannot read the policy %q", name)
		}
		policies = append(policies, policy)
	}
	return token, acl.New(policies...), nil
}

// withACLs is for the routes that mean nothing without them.
func withACLs(serve handler) handler {
	return func(c *call) (any, error) {
		if !c.config.Agent.ACL.Enabled {
			return nil, invalid("ACL support disabled: set acl { enabled = true } on every agent")
		}
		return serve(c)
	}
}
