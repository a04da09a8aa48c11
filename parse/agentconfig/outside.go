package agentconfig

import (
	"cmp"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/pannier-io/pannier/structs/errs"
)

// Consul is the agent that services and templates go to. With no Address, the built-in catalog and variables stand in for it.
type Consul struct {
	Address   string `hcl:"address"`
	Token     string `hcl:"token"`
	Auth      string `hcl:"auth"`
	Namespace string `hcl:"namespace"`
	SSL       bool   `hcl:"ssl"`
	VerifySSL bool   `hcl:"verify_ssl"`
	CAFile    string `hcl:"ca_file"`
	CertFile  string `hcl:"cert_file"`
	KeyFile   string `hcl:"key_file"`
}

// Vault is where tasks log in. Finish empties Address unless it is Enabled.
type Vault struct {
	Enabled            bool   `hcl:"enabled"`
	Address            string `hcl:"address"`
	Namespace          string `hcl:"namespace"`
	JWTAuthBackendPath string `hcl:"jwt_auth_backend_path"`
	// CreateFromRole is the role of a task that names none.
	CreateFromRole string `hcl:"create_from_role"`
	CAFile         string `hcl:"ca_file"`
	CAPath         string `hcl:"ca_path"`
	CertFile       string `hcl:"cert_file"`
	KeyFile        string `hcl:"key_file"`
	TLSServerName  string `hcl:"tls_server_name"`
	TLSSkipVerify  bool   `hcl:"tls_skip_verify"`
	// DefaultIdentity is for servers.
	DefaultIdentity VaultIdentity `hcl:"default_identity"`
}

// VaultIdentity is that of a task which declares none for Vault.
type VaultIdentity struct {
	Audience []string      `hcl:"aud"`
	TTL      time.Duration `hcl:"ttl"`
}

// DNS is where a client answers for services.
type DNS struct {
	// Address is empty for DefaultDNS, which need not be free.
	Address string `hcl:"address"`
}

// DefaultDNS is Consul's.
const DefaultDNS = "127.0.0.1:8600"

// Template holds the node's limits on templates.
type Template struct {
	// FunctionDenylist may hold * as a wildcard.
	FunctionDenylist []string `hcl:"function_denylist"`
	// FunctionBlacklist is its older name.
	FunctionBlacklist []string `hcl:"function_blacklist"`
	// UseClientConsulToken lets every job read what the agent's token may.
	UseClientConsulToken bool `hcl:"use_client_consul_token"`
}

func isWebAddress(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && parsed.Host != "" && (parsed.Scheme == "http" || parsed.Scheme == "https")
}

func (c *Config) finishOutside(f *findings) {
	if v := &c.Vault; !v.Enabled {
		if v.Address != "" {
			f.warn("vault.address has no effect without vault.enabled = true")
		}
		v.Address = ""
	} else if v.Address == "" && c.Client.Enabled {
		f.warn("vault.enabled has no effect without vault.address: no Vault is looked for")
	} else if v.Address != "" {
		f.require(isWebAddress(v.Address), errs.Keys("vault", "address"), "must be a URL, such as https://vault.example.com:8200")
	}
	c.Vault.JWTAuthBackendPath = strings.Trim(cmp.Or(c.Vault.JWTAuthBackendPath, "jwt-nomad"), "/")
	f.require(c.Server.OIDCIssuer == "" || isWebAddress(c.Server.OIDCIssuer), errs.Keys("server", "oidc_issuer"), "must be a URL")
	if address := c.Client.DNS.Address; address != "" {
		_, err := netip.ParseAddrPort(address)
		f.require(err == nil, errs.Keys("client", "dns", "address"), "must be IP:PORT")
	}
}
