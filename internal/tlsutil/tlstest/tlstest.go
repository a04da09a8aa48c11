// Package tlstest makes certificates for tests.
package tlstest

import (
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/tlsutil"
)

// Authority signs a test's certificates.
type Authority struct {
	t    testing.TB
	pair tlsutil.Pair
}

// NewAuthority makes an authority.
func NewAuthority(t testing.TB) *Authority {
	pair, err := tlsutil.NewAuthority("test", time.Hour)
	must.NoError(t, err)
	return &Authority{t, pair}
}

// Files writes a new certificate, its key and the authority's certificate.
func (a *Authority) Files(role tlsutil.Role, ips ...net.IP) tlsutil.Config {
	pair, err := tlsutil.NewCertificate(a.pair, tlsutil.Request{Role: role, IPs: ips, Lifetime: time.Hour})
	must.NoError(a.t, err)
	dir := a.t.TempDir()
	write := func(name string, text []byte) string {
		must.NoError(a.t, os.WriteFile(filepath.Join(dir, name), text, 0o600))
		return filepath.Join(dir, name)
	}
	return tlsutil.Config{CAFile: write("ca.pem", a.pair.Certificate), CertFile: write("cert.pem", pair.Certificate), KeyFile: write("key.pem", pair.Key)}
}

// Credentials loads a new certificate.
func (a *Authority) Credentials(role tlsutil.Role) *tlsutil.Credentials {
	credentials, err := tlsutil.Load(a.Files(role))
	must.NoError(a.t, err)
	return credentials
}
