package tlsutil

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"time"
)

// clockSlack makes a new certificate valid on a machine whose clock is behind.
const clockSlack = 5 * time.Minute

// Pair is a certificate and its private key, as PEM.
type Pair struct{ Certificate, Key []byte }

// NewAuthority makes a certificate authority.
func NewAuthority(commonName string, lifetime time.Duration) (Pair, error) {
	return issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: commonName},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign | x509.KeyUsageDigitalSignature,
	}, lifetime, nil)
}

// Request describes a certificate. An agent's is always good for localhost and 127.0.0.1 too.
type Request struct {
	Role     Role
	Region   string
	DNSNames []string
	IPs      []net.IP
	Lifetime time.Duration
}

// NewCertificate makes a certificate that the authority signs.
func NewCertificate(authority Pair, r Request) (Pair, error) {
	signer, err := tls.X509KeyPair(authority.Certificate, authority.Key)
	if err != nil {
		return Pair{}, fmt.Errorf("read the authority: %w", err)
	}
	if !signer.Leaf.IsCA {
		return Pair{}, errors.New("the signing certificate is not an authority's")
	}
	name := r.Role.Name(r.Region)
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		DNSNames:              append([]string{name}, r.DNSNames...),
		IPAddresses:           r.IPs,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if r.Role != RoleCLI {
		template.DNSNames = append(template.DNSNames, "localhost")
		template.IPAddresses = append([]net.IP{net.IPv4(127, 0, 0, 1)}, r.IPs...)
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	return issue(template, r.Lifetime, &signer)
}

// issue makes a key and its certificate. With no signer it signs itself.
func issue(template *x509.Certificate, lifetime time.Duration, signer *tls.Certificate) (Pair, error) {
	if lifetime <= 0 {
		return Pair{}, errors.New("a certificate's lifetime must be positive")
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-clockSlack), time.Now().Add(lifetime)
	certificate, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return Pair{}, err
	}
	private, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return Pair{}, err
	}
	return Pair{
		Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		Key:         pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private}),
	}, nil
}
