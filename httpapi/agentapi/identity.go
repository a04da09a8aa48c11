package agentapi

import (
	"strings"

	"github.com/pannier-io/pannier/httpapi/rest"
	"github.com/pannier-io/pannier/nomad/identity"
	"github.com/pannier-io/pannier/structs/errs"
)

const keySetPath = "/.well-known/jwks.json"

func getKeySet(c *rest.Call) (any, error) { return c.Server.Identity.PublicKeys(c.Context) }

// discovery is what OpenID Connect asks of an issuer.
type discovery struct {
	Issuer        string   `json:"issuer"`
	KeySet        string   `json:"jwks_uri"`
	Algorithms    []string `json:"id_token_signing_alg_values_supported"`
	ResponseTypes []string `json:"response_types_supported"`
	SubjectTypes  []string `json:"subject_types_supported"`
}

func getDiscovery(c *rest.Call) (any, error) {
	issuer := c.Config.Server.OIDCIssuer
	if issuer == "" {
		return nil, errs.Errorf(errs.NotFound, "the servers have no oidc_issuer")
	}
	return discovery{issuer, strings.TrimSuffix(issuer, "/") + keySetPath, []string{string(identity.Algorithm)}, []string{"code"}, []string{"public"}}, nil
}
