package tlsutil

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
)

// NodeKey is what a node proves itself with to other nodes. They learn its public half from the
// servers, so it needs no authority, and works whether or not the cluster uses TLS.
type NodeKey struct {
	certificate tls.Certificate
	public      string
}

// NewNodeSeed returns the secret of a new NodeKey.
func NewNodeSeed() []byte {
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return seed
}

// LoadNodeKey returns the key that has the secret.
func LoadNodeKey(seed []byte) (*NodeKey, error) {
	if len(seed) != ed25519.SeedSize {
		return nil, fmt.Errorf("a node's key has %d bytes, not %d", ed25519.SeedSize, len(seed))
	}
	private := ed25519.NewKeyFromSeed(seed)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, private.Public(), private)
	if err != nil {
		return nil, fmt.Errorf("make a node's key: %w", err)
	}
	return &NodeKey{tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, nameOf(private.Public().(ed25519.PublicKey))}, nil
}

func nameOf(public ed25519.PublicKey) string { return base64.RawStdEncoding.EncodeToString(public) }

// Public returns the half that others are told.
func (k *NodeKey) Public() string { return k.public }

// Pinned returns the settings for either end of one connection. accept judges the public key of the other end.
func (k *NodeKey) Pinned(accept func(key string) bool) *tls.Config {
	return &tls.Config{
		Certificates: []tls.Certificate{k.certificate}, MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true,
		// No chain is checked. The handshake still fails unless the other end has the key that it shows.
		InsecureSkipVerify: true, ClientAuth: tls.RequireAnyClientCert,
		VerifyConnection: func(state tls.ConnectionState) error {
			if public, ok := state.PeerCertificates[0].PublicKey.(ed25519.PublicKey); !ok || !accept(nameOf(public)) {
				return errors.New("its key is not one that the servers have named")
			}
			return nil
		},
	}
}
