package tlsutil

import (
	"crypto/x509"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/pannier-io/pannier/structs"
)

// A grant is written in a certificate as the URI pannier://agent/NODE-ID.
const (
	grantScheme = "pannier"
	grantHost   = "agent"
)

// Grant marks a certificate that the cluster signed itself, and renews.
type Grant struct {
	// Node is the only one that a client may act for. It is empty for a server.
	Node structs.NodeID
}

// GrantRequest describes the certificate that a cluster gives a client or, if node is empty, a server.
func GrantRequest(region string, node structs.NodeID, ips []net.IP) Request {
	role := RoleClient
	if node == "" {
		role = RoleServer
	}
	return Request{Role: role, Region: region, IPs: ips, Lifetime: structs.CertificateLifetime, Grant: &Grant{node}}
}

func (g *Grant) uris() []*url.URL {
	if g == nil {
		return nil
	}
	return []*url.URL{{Scheme: grantScheme, Host: grantHost, Path: "/" + string(g.Node)}}
}

// GrantOf returns nil for a certificate that was made by hand.
func GrantOf(certificate *x509.Certificate) *Grant {
	for _, uri := range certificate.URIs {
		if uri.Scheme == grantScheme && uri.Host == grantHost {
			return &Grant{structs.NodeID(strings.TrimPrefix(uri.Path, "/"))}
		}
	}
	return nil
}

// NeedsRenewal is true once a third of a certificate's time has passed, which leaves the rest for a machine that is off.
// So it is for one that was signed while the clock was ahead.
func NeedsRenewal(certificate *x509.Certificate, now time.Time) bool {
	return now.Before(certificate.NotBefore) || now.Sub(certificate.NotBefore) > certificate.NotAfter.Sub(certificate.NotBefore)/3
}

// Save writes the certificate and its key to one file, so that no crash can part them.
func (p Pair) Save(path string) error {
	return renameio.WriteFile(path, slices.Concat(p.Certificate, p.Key), 0o600)
}
