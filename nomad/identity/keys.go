package identity

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/google/uuid"

	"github.com/pannier-io/pannier/nomad/keyring"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
)

const (
	keyBits     = 2048
	keyLifetime = 30 * 24 * time.Hour
)

// activeKey first replaces one that is outdated, too old, or sealed with a key that is lost.
func (s *Service) activeKey(ctx context.Context, outdated *structs.SigningKey) (*structs.SigningKey, error) {
	s.making.Lock()
	defer s.making.Unlock()
	snap, replaces := s.cluster.Snapshot(), ""
	if old := snap.ActiveSigningKey(); old != nil {
		young := s.cluster.Now().Sub(old.CreatedAt) < keyLifetime
		if replaces = old.ID; young && snap.LostOf(old.Private, nil) == nil && (outdated == nil || outdated.ID != old.ID) {
			return old, nil
		}
	}
	key, err := newKey()
	if err == nil {
		_, err = s.cluster.Commit(ctx, &state.AddSigningKey{Key: key, Replaces: replaces})
	}
	return s.cluster.Snapshot().ActiveSigningKey(), err
}

func newKey() (structs.SigningKey, error) {
	pair, err := rsa.GenerateKey(rand.Reader, keyBits)
	if err != nil {
		return structs.SigningKey{}, err
	}
	private, badPrivate := x509.MarshalPKCS8PrivateKey(pair)
	public, badPublic := x509.MarshalPKIXPublicKey(pair.Public())
	secrets := structs.Secrets{structs.SigningKeyItem: base64.StdEncoding.EncodeToString(private)}
	return structs.SigningKey{ID: uuid.NewString(), Public: public, Private: secrets}, cmp.Or(badPrivate, badPublic)
}

func (s *Service) signer(ctx context.Context) (jose.Signer, error) {
	key, err := s.activeKey(ctx, nil)
	if err == nil {
		key, err = keyring.Open(s.keys, key)
	}
	if err != nil {
		return nil, err
	}
	encoded, badText := base64.StdEncoding.DecodeString(key.Private[structs.SigningKeyItem])
	private, err := x509.ParsePKCS8PrivateKey(encoded)
	if err = cmp.Or(badText, err); err != nil {
		return nil, err
	}
	return jose.NewSigner(jose.SigningKey{Algorithm: Algorithm, Key: jose.JSONWebKey{Key: private, KeyID: key.ID}}, new(jose.SignerOptions).WithType("JWT"))
}

// Rotate replaces the signing key, if there is one. Tokens that it has signed stay good.
func (s *Service) Rotate(ctx context.Context) (err error) {
	if old := s.cluster.Snapshot().ActiveSigningKey(); old != nil {
		_, err = s.activeKey(ctx, old)
	}
	return err
}

// PublicKeys makes the first if there is none, since Vault refuses a key set that is empty.
func (s *Service) PublicKeys(ctx context.Context) (*jose.JSONWebKeySet, error) {
	if s.cluster.Snapshot().ActiveSigningKey() == nil {
		if _, err := s.activeKey(ctx, nil); err != nil {
			return nil, err
		}
	}
	set := &jose.JSONWebKeySet{}
	for key := range s.cluster.Snapshot().SigningKeys() {
		public, err := x509.ParsePKIXPublicKey(key.Public)
		if err != nil {
			return nil, err
		}
		set.Keys = append(set.Keys, jose.JSONWebKey{Key: public, KeyID: key.ID, Algorithm: string(Algorithm), Use: "sig"})
	}
	return set, nil
}
