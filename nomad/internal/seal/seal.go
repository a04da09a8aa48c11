// Package seal encrypts: log entries and snapshots under the secrets key file, and single secrets (value.go).
//
// An entry or snapshot begins with a byte that says whether the rest is sealed, so
// what was written before a key was set stays readable. Sealed data names its
// key, which tells a wrong key from damage.
package seal

import (
	"bytes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/pannier-io/pannier/structs/errs"
)

// The first byte is stored, so these never change.
const (
	markPlain  = 'p'
	markSealed = 's'
)

const (
	idSize        = 8
	nonceSize     = chacha20poly1305.NonceSizeX
	minSecretSize = 32
	maxSecretSize = 4096
)

var errDamaged = errs.Errorf(errs.Invalid, "the data is damaged")

// Key seals and opens. A nil *Key writes in the clear.
type Key struct {
	id   []byte
	aead cipher.AEAD
}

// Load reads a key file: at least 32 random bytes, usually as base64. An empty path gives nil.
func Load(path string) (*Key, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("secrets_key_file: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxSecretSize+1))
	if err != nil {
		return nil, fmt.Errorf("secrets_key_file: %w", err)
	}
	secret := bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	if len(secret) < minSecretSize || len(text) > maxSecretSize {
		return nil, fmt.Errorf("secrets_key_file %s must hold %d to %d characters: make one with `head -c 32 /dev/urandom | base64`", path, minSecretSize, maxSecretSize)
	}
	return derive(secret)
}

// derive makes a key from a random secret.
func derive(secret []byte) (*Key, error) {
	derived, err := hkdf.Key(sha256.New, secret, nil, "pannier secrets at rest", idSize+chacha20poly1305.KeySize)
	if err != nil {
		return nil, err
	}
	aead, err := chacha20poly1305.NewX(derived[idSize:])
	return &Key{derived[:idSize], aead}, err
}

// ID names the key without giving it away. It is empty for nil.
func (k *Key) ID() string {
	if k == nil {
		return ""
	}
	return hex.EncodeToString(k.id)
}

// Seal returns one message as it is to be stored.
func (k *Key) Seal(plain []byte) []byte {
	if k == nil {
		return append([]byte{markPlain}, plain...)
	}
	header, nonce := k.newHeader()
	return k.aead.Seal(header, nonce, plain, nil)
}

// Open undoes Seal.
func (k *Key) Open(stored []byte) ([]byte, error) {
	r := bytes.NewReader(stored)
	nonce, err := k.readHeader(r)
	if err != nil {
		return nil, err
	}
	body := stored[len(stored)-r.Len():]
	if nonce == nil {
		return body, nil
	}
	plain, err := k.aead.Open(nil, nonce, body, nil)
	if err != nil {
		return nil, errDamaged
	}
	return plain, nil
}

func (k *Key) newHeader() (header, nonce []byte) {
	nonce = make([]byte, nonceSize)
	_, _ = rand.Read(nonce)
	return append(append([]byte{markSealed}, k.id...), nonce...), nonce
}

// readHeader returns the nonce, or nil if what follows is in the clear.
func (k *Key) readHeader(r io.Reader) ([]byte, error) {
	header := make([]byte, 1+idSize+nonceSize)
	if _, err := io.ReadFull(r, header[:1]); err != nil {
		return nil, errDamaged
	}
	switch header[0] {
	case markPlain:
		return nil, nil
	case markSealed:
	default:
		return nil, errs.Errorf(errs.Invalid, "the data is damaged, or in a newer format than this version of Pannier reads")
	}
	if _, err := io.ReadFull(r, header[1:]); err != nil {
		return nil, errDamaged
	}
	switch id := header[1 : 1+idSize]; {
	case k == nil:
		return nil, errs.Errorf(errs.Invalid, "the data is sealed with key %x, and server.secrets_key_file is not set", id)
	case !bytes.Equal(id, k.id):
		return nil, errs.Errorf(errs.Invalid, "the data is sealed with key %x, but server.secrets_key_file holds key %x", id, k.id)
	}
	return header[1+idSize:], nil
}
