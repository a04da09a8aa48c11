// Package tlsutil loads an agent's certificates, reloads them, and makes new ones.
//
// A certificate's role is one of its DNS names, ROLE.REGION.nomad, so those made
// for Nomad work. The role of the other end is always checked: a client's
// certificate cannot act as a server's.
package tlsutil

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/pannier-io/pannier/structs"
)

// Role is what a certificate lets its holder be.
type Role string

// The roles. A CLI's certificate is good for HTTP only.
const (
	RoleServer Role = "server"
	RoleClient Role = "client"
	RoleCLI    Role = "cli"
)

// Name returns the DNS name that grants the role in a region.
func (r Role) Name(region string) string {
	return fmt.Sprintf("%s.%s.nomad", r, cmp.Or(region, "global"))
}

// Config names an agent's files.
type Config struct {
	CAFile, CertFile, KeyFile string
	Region                    string
	// MinVersion is a tls.Version constant. Zero is TLS 1.2.
	MinVersion uint16
}

// Credentials are an agent's certificate and the authorities that it trusts.
// Each handshake uses those that were loaded last.
type Credentials struct{ current atomic.Pointer[material] }

type material struct {
	config      Config
	certificate tls.Certificate
	authorities *x509.CertPool
}

// Load reads the files.
func Load(config Config) (*Credentials, error) {
	c := &Credentials{}
	if err := c.Reload(config); err != nil {
		return nil, err
	}
	return c, nil
}

// Reload reads the files again. On an error the old ones stay in use. Open
// connections are left alone.
func (c *Credentials) Reload(config Config) error {
	certificate, err := tls.LoadX509KeyPair(config.CertFile, config.KeyFile)
	if err != nil {
		return fmt.Errorf("load cert_file %s with key_file %s: %w", config.CertFile, config.KeyFile, err)
	}
	authorities := x509.NewCertPool()
	if config.CAFile != "" {
		text, err := os.ReadFile(config.CAFile)
		if err != nil {
			return fmt.Errorf("load ca_file: %w", err)
		}
		if !authorities.AppendCertsFromPEM(text) {
			return fmt.Errorf("ca_file %s holds no PEM certificate", config.CAFile)
		}
	}
	config.MinVersion = max(config.MinVersion, tls.VersionTLS12)
	c.current.Store(&material{config, certificate, authorities})
	return nil
}

// Private returns a server's credentials under an authority of their own, so that only their holders can connect to each other.
func Private(region string) (*Credentials, error) {
	const lifetime = 100 * 365 * 24 * time.Hour
	authority, err := NewAuthority("Pannier private authority", lifetime)
	if err != nil {
		return nil, err
	}
	pair, err := NewCertificate(authority, Request{Role: RoleServer, Region: region, Lifetime: lifetime})
	if err != nil {
		return nil, err
	}
	m := &material{config: Config{Region: region, MinVersion: tls.VersionTLS13}, authorities: x509.NewCertPool()}
	m.authorities.AppendCertsFromPEM(authority.Certificate)
	c := &Credentials{}
	c.current.Store(m)
	m.certificate, err = tls.X509KeyPair(pair.Certificate, pair.Key)
	return c, err
}

// Certificate returns the agent's own.
func (c *Credentials) Certificate() *x509.Certificate { return c.current.Load().certificate.Leaf }

// Replace stores a renewed certificate, with its key, in the agent's files, and starts to use it.
func (c *Credentials) Replace(renewed Pair) error {
	if _, err := tls.X509KeyPair(renewed.Certificate, renewed.Key); err != nil {
		return err
	}
	config := c.current.Load().config
	for _, path := range slices.Compact([]string{config.CertFile, config.KeyFile}) {
		if err := renewed.Save(path); err != nil {
			return err
		}
	}
	return c.Reload(config)
}

// Check returns an error unless the others would accept this agent in the role.
func (c *Credentials) Check(role Role) error {
	m := c.current.Load()
	intermediates := x509.NewCertPool()
	for _, der := range m.certificate.Certificate[1:] {
		if certificate, err := x509.ParseCertificate(der); err == nil {
			intermediates.AddCert(certificate)
		}
	}
	options := x509.VerifyOptions{Roots: m.authorities, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	if _, err := m.certificate.Leaf.Verify(options); err != nil {
		return fmt.Errorf("cert_file %s is not valid under ca_file %s: %w", m.config.CertFile, m.config.CAFile, err)
	}
	if has := m.roleOf(m.certificate.Leaf); has != role && has != RoleServer {
		return fmt.Errorf("cert_file %s lacks the name %s: make one with `pannier tls cert create -%s`", m.config.CertFile, role.Name(m.config.Region), role)
	}
	return nil
}

// roleOf matches names exactly, since a wildcard would grant every role.
func (m *material) roleOf(certificate *x509.Certificate) Role {
	for _, role := range []Role{RoleServer, RoleClient, RoleCLI} {
		if slices.Contains(certificate.DNSNames, role.Name(m.config.Region)) {
			return role
		}
	}
	return ""
}

// RoleOf returns the role of the other end of a connection, or "" if it proved none.
func (c *Credentials) RoleOf(state tls.ConnectionState) Role {
	if len(state.VerifiedChains) == 0 {
		return ""
	}
	return c.current.Load().roleOf(state.VerifiedChains[0][0])
}

// Peer is what the other end of a connection has proved.
type Peer struct {
	Role Role
	// Node, if set, is the only one that it may act for.
	Node structs.NodeID
	// Key is the public half of its NodeKey, if it showed one.
	Key string
}

// PeerOf returns what the other end of a connection has proved.
func (c *Credentials) PeerOf(state tls.ConnectionState) Peer {
	peer := Peer{Role: c.RoleOf(state)}
	if peer.Role == RoleClient {
		if grant := GrantOf(state.VerifiedChains[0][0]); grant != nil {
			peer.Node = grant.Node
		}
	}
	return peer
}

// Incoming returns the settings of a listener. With mutual set, callers must
// show a certificate from a trusted authority.
func (c *Credentials) Incoming(mutual bool) *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		m := c.current.Load()
		config := &tls.Config{
			Certificates: []tls.Certificate{m.certificate},
			ClientCAs:    m.authorities,
			MinVersion:   m.config.MinVersion,
			// A resumed session would outlive the removal of its authority.
			SessionTicketsDisabled: true,
		}
		if mutual {
			config.ClientAuth = tls.RequireAndVerifyClientCert
		}
		return config, nil
	}}
}

// Outgoing returns the settings for one connection to a server.
func (c *Credentials) Outgoing() *tls.Config {
	m := c.current.Load()
	return &tls.Config{
		Certificates: []tls.Certificate{m.certificate},
		RootCAs:      m.authorities,
		MinVersion:   m.config.MinVersion,
		ServerName:   RoleServer.Name(m.config.Region),
		VerifyConnection: func(state tls.ConnectionState) error {
			if c.RoleOf(state) != RoleServer {
				return errors.New("its certificate is not a server's")
			}
			return nil
		},
	}
}
