package agent

import (
	"crypto/tls"
	"fmt"
	"net"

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

// loadCredentials returns nil if no listener uses TLS. It refuses a certificate that the other agents would.
func loadCredentials(c *agentconfig.Config) (*tlsutil.Credentials, error) {
	if !c.TLS.HTTP && !c.TLS.RPC {
		return nil, nil
	}
	credentials, err := tlsutil.Load(tlsFiles(c))
	switch {
	case err != nil || !c.TLS.RPC:
	case c.Server.Enabled:
		err = credentials.Check(tlsutil.RoleServer)
	default:
		err = credentials.Check(tlsutil.RoleClient)
	}
	if err != nil {
		return nil, fmt.Errorf("tls: %w", err)
	}
	return credentials, nil
}

// exposures says what each address beyond loopback lays open.
func exposures(c *agentconfig.Config) (risks []string) {
	for _, address := range c.Listen.HTTP {
		if isLoopback(address) {
			continue
		}
		if !c.ACL.Enabled && !c.TLS.VerifyHTTPSClient {
			risks = append(risks, fmt.Sprintf("anyone who can reach %s can run programs as root on every node and delete every volume: set acl { enabled = true } on every agent", address))
		}
		if !c.TLS.HTTP {
			risks = append(risks, fmt.Sprintf("tokens and storage secrets travel to %s unencrypted: set tls { http = true }", address))
		}
	}
	if c.Server.Enabled && !c.TLS.RPC && !isLoopback(c.Listen.RPC) {
		risks = append(risks, fmt.Sprintf("anyone who can reach %s can join as a server and read or change everything, ACLs or not: set tls { rpc = true }", c.Listen.RPC))
	}
	return risks
}

func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}
