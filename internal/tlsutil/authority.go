package tlsutil

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"

	"github.com/pannier-io/pannier/structs/errs"
)

// Authority signs certificates.
type Authority struct {
	pair   Pair
	signer tls.Certificate
}

// ParseAuthority takes the first certificate of the pair, which must be the key's.
func ParseAuthority(pair Pair) (*Authority, error) {
	signer, err := tls.X509KeyPair(pair.Certificate, pair.Key)
	if err != nil {
		return nil, fmt.Errorf("read the authority: %w", err)
	}
	if !signer.Leaf.IsCA {
		return nil, errors.New("the signing certificate is not an authority's")
	}
	return &Authority{Pair{encodeCertificate(signer.Leaf.Raw), pair.Key}, signer}, nil
}

// LoadAuthority reads an authority from its two files.
func LoadAuthority(certFile, keyFile string) (*Authority, error) {
	certificate, certErr := os.ReadFile(certFile)
	key, keyErr := os.ReadFile(keyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return nil, err
	}
	return ParseAuthority(Pair{certificate, key})
}

// Pair returns the authority's certificate and key.
func (a *Authority) Pair() Pair { return a.pair }

// Pin is the SHA-256 sum of a certificate.
type Pin [sha256.Size]byte

// Pin returns what lets a stranger recognise the authority's certificate.
func (a *Authority) Pin() Pin { return sha256.Sum256(a.signer.Leaf.Raw) }

// Find returns the pinned certificate alone, or nil if the text does not start with it.
func (p Pin) Find(text []byte) []byte {
	if block, _ := pem.Decode(text); block != nil && sha256.Sum256(block.Bytes) == p {
		return encodeCertificate(block.Bytes)
	}
	return nil
}

// Sign returns a certificate, as PEM, for the public half of a Key.
func (a *Authority) Sign(publicKey []byte, r Request) ([]byte, error) {
	public, err := x509.ParsePKIXPublicKey(publicKey)
	if err != nil {
		return nil, errs.Errorf(errs.Invalid, "the public key cannot be read: %v", err)
	}
	name := r.Role.Name(r.Region)
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		DNSNames:              append([]string{name}, r.DNSNames...),
		IPAddresses:           r.IPs,
		URIs:                  r.Grant.uris(),
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if r.Role != RoleCLI {
		template.DNSNames = append(template.DNSNames, "localhost")
		template.IPAddresses = append([]net.IP{net.IPv4(127, 0, 0, 1)}, r.IPs...)
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	return sign(template, r.Lifetime, public, a.signer)
}
