package tlsutil

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"time"
)

// clockSlack makes a new certificate valid on a machine whose clock is behind.
// An authority gets more, since nothing renews it if the clock that made it was ahead.
const (
	clockSlack     = 24 * time.Hour
	authoritySlack = 366 * 24 * time.Hour
)

// Pair is a certificate and its private key, as PEM.
type Pair struct{ Certificate, Key []byte }

// NewAuthority makes a certificate authority.
func NewAuthority(commonName string, lifetime time.Duration) (Pair, error) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	key, err := encodeKey(private)
	if err != nil {
		return Pair{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: commonName},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign | x509.KeyUsageDigitalSignature,
	}
	certificate, err := sign(template, lifetime, private.Public(), tls.Certificate{Leaf: template, PrivateKey: private})
	return Pair{certificate, key.Private}, err
}

// Request describes a certificate. An agent's is always good for localhost and 127.0.0.1 too.
type Request struct {
	Role     Role
	Region   string
	DNSNames []string
	IPs      []net.IP
	Lifetime time.Duration
	// Grant is nil for a certificate that is made by hand.
	Grant *Grant
}

// NewCertificate makes a key, and a certificate for it that the authority signs.
func NewCertificate(authority Pair, r Request) (Pair, error) {
	signer, err := ParseAuthority(authority)
	if err != nil {
		return Pair{}, err
	}
	key, err := NewKey()
	if err != nil {
		return Pair{}, err
	}
	certificate, err := signer.Sign(key.Public, r)
	return Pair{certificate, key.Private}, err
}

// Key is a new key. Private is PEM, and Public is PKIX in DER.
type Key struct{ Private, Public []byte }

// NewKey makes a key.
func NewKey() (Key, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Key{}, err
	}
	return encodeKey(key)
}

func encodeKey(key *ecdsa.PrivateKey) (Key, error) {
	private, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return Key{}, err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	return Key{pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private}), public}, err
}

// sign returns the certificate as PEM.
func sign(template *x509.Certificate, lifetime time.Duration, public crypto.PublicKey, signer tls.Certificate) ([]byte, error) {
	if lifetime <= 0 {
		return nil, errors.New("a certificate's lifetime must be positive")
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-clockSlack), time.Now().Add(lifetime)
	if template.IsCA {
		template.NotBefore = time.Now().Add(-authoritySlack)
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, public, signer.PrivateKey)
	if err != nil {
		return nil, err
	}
	return encodeCertificate(certificate), nil
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
