package agentconfig

import (
	"net"
	"slices"

	"github.com/pannier-io/pannier/structs/errs"
)

const (
	securedWay = "To secure it, have `pannier cluster init` or `pannier cluster join` write the agent's file"
	trustedWay = "If you trust all who can reach it, say so in the file"
)

// finishSecurity refuses an agent that is open only because its files are silent.
func (c *Config) finishSecurity(f *findings) {
	t := &c.TLS
	if t.HTTP || t.RPC {
		f.require(t.CertFile != "" && t.KeyFile != "", errs.Keys("tls"), "needs cert_file and key_file")
	}
	f.require(t.CAFile != "" || !t.RPC && !t.VerifyHTTPSClient, errs.Keys("tls", "rpc"), "and tls.verify_https_client need tls.ca_file")
	f.require(t.HTTP || !t.VerifyHTTPSClient, errs.Keys("tls", "verify_https_client"), "needs tls.http = true")
	f.require(t.CAKeyFile == "" || t.RPC && c.Server.Enabled, errs.Keys("tls", "ca_key_file"), "is for a server with tls.rpc = true")
	f.require(c.ACL.TokenMinExpirationTTL <= c.ACL.TokenMaxExpirationTTL, errs.Keys("acl", "token_min_expiration_ttl"), "is above acl.token_max_expiration_ttl")

	aclGiven, rpcGiven := c.ACL.Enabled || c.origins.give(errs.Keys("acl", "enabled")), t.RPC || c.origins.give(errs.Keys("tls", "rpc"))
	switch exposed := c.Exposed(); {
	case len(exposed) > 0 && (!aclGiven || !rpcGiven):
		silent := "acl.enabled or tls.rpc"
		if aclGiven {
			silent = "tls.rpc"
		} else if rpcGiven {
			silent = "acl.enabled"
		}
		f.fail(errs.Errorf(errs.Invalid, "the agent would listen on %s, and its files say nothing of %s, so anyone on the network could run programs as root.\n"+
			"%s.\n%s: acl { enabled = false } and tls { http = false  rpc = false }", exposed[0], silent, securedWay, trustedWay))
	case rpcGiven || !c.Server.Enabled:
	case !c.ACL.Enabled:
		t.RPCUnstated = true
	case c.Server.BootstrapExpect == 1 && len(c.Server.Join) == 0:
		t.PrivateRPC = true
	default:
		f.fail(errs.Errorf(errs.Invalid, "ACLs are on, and the files say nothing of tls.rpc, so any program on this machine could go round them at %s.\n"+
			"%s.\n%s: tls { rpc = false }", c.Listen.RPC, securedWay, trustedWay))
	}
}

// Exposed returns the addresses beyond loopback on which the agent listens.
func (c *Config) Exposed() []string {
	addresses := slices.Clone(c.Listen.HTTP)
	if c.Server.Enabled && c.Listen.RPC != "" {
		addresses = append(addresses, c.Listen.RPC)
	}
	return slices.DeleteFunc(addresses, func(listen string) bool {
		host, _, _ := net.SplitHostPort(listen)
		return address{host: host}.isLoopback()
	})
}
