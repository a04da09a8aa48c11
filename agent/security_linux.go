package agent

import (
	"context"
	"crypto/tls"
	"fmt"
	"slices"

	"github.com/pannier-io/pannier/internal/tlsutil"
	"github.com/pannier-io/pannier/parse/agentconfig"
)

func tlsFiles(c *agentconfig.Config) tlsutil.Config {
	files := tlsutil.Config{CAFile: c.TLS.CAFile, CertFile: c.TLS.CertFile, KeyFile: c.TLS.KeyFile, Region: c.Region}
	if c.TLS.MinVersion == "tls13" {
		files.MinVersion = tls.VersionTLS13
	}
	return files
}

// checkFiles refuses files that cannot be read, and a certificate that the other agents would refuse.
func checkFiles(c *agentconfig.Config) error {
	if !c.TLS.HTTP && !c.TLS.RPC {
		return nil
	}
	credentials, err := tlsutil.Load(tlsFiles(c))
	switch {
	case err != nil:
		return fmt.Errorf("tls: %w", err)
	case c.TLS.RPC:
		return checkRole(credentials, c)
	}
	return nil
}

func checkRole(credentials *tlsutil.Credentials, c *agentconfig.Config) error {
	role := tlsutil.RoleClient
	if c.Server.Enabled {
		role = tlsutil.RoleServer
	}
	switch err := credentials.Check(role); {
	case err == nil:
		return nil
	case tlsutil.GrantOf(credentials.Certificate()) != nil:
		return fmt.Errorf("tls: %w\nIf this machine's clock is right, `pannier cluster join` gets it a new certificate, and keeps its data", err)
	default:
		return fmt.Errorf("tls: %w", err)
	}
}

// secure loads what the agent proves itself with, and what a server signs with.
func (a *Agent) secure() (err error) {
	c := a.config
	if c.TLS.CAKeyFile != "" {
		if a.authority, err = tlsutil.LoadAuthority(c.TLS.CAFile, c.TLS.CAKeyFile); err != nil {
			return fmt.Errorf("tls.ca_key_file: %w", err)
		}
	}
	if c.TLS.HTTP || c.TLS.RPC {
		if a.credentials, err = tlsutil.Load(tlsFiles(c)); err != nil {
			return fmt.Errorf("tls: %w", err)
		}
	}
	if a.authority != nil {
		// The certificate may have run out while the server was off.
		if err := a.renewIfDue(context.Background()); err != nil {
			a.logger.Warn(cannotRenew, "error", err)
		}
	}
	switch {
	case c.TLS.PrivateRPC:
		a.logger.Info("ACLs are on and tls.rpc is not set, so no other agent can join")
		a.rpcCredentials, err = tlsutil.Private(c.Region)
	case c.TLS.RPC:
		a.rpcCredentials, err = a.credentials, checkRole(a.credentials, c)
	}
	return err
}

// exposures says what each address beyond loopback lays open.
func exposures(c *agentconfig.Config) (risks []string) {
	for _, address := range c.Exposed() {
		if !slices.Contains(c.Listen.HTTP, address) {
			if !c.TLS.RPC {
				risks = append(risks, fmt.Sprintf("anyone who can reach %s can join as a server and read or change everything, ACLs or not: set tls { rpc = true }", address))
			}
			continue
		}
		if !c.ACL.Enabled && !c.TLS.VerifyHTTPSClient {
			risks = append(risks, fmt.Sprintf("until the cluster has ACLs, anyone who can reach %s can run programs as root on every node and delete every volume: set acl { enabled = true }", address))
		}
		if !c.TLS.HTTP {
			risks = append(risks, fmt.Sprintf("tokens and storage secrets travel to %s unencrypted: set tls { http = true }", address))
		}
	}
	return risks
}
