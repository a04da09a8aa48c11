package seal

import (
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/pannier-io/pannier/structs"
)

// ValueKey seals single secrets. The nonce is a keyed hash of the value, so equal values are sealed
// alike, and the state can tell an unchanged spec from a changed one with no key.
type ValueKey struct {
	id       structs.KeyID
	aead     cipher.AEAD
	nonceKey []byte
}

// NewValueKey derives a key from a random secret.
func NewValueKey(secret []byte) (*ValueKey, error) {
	const idEnd = structs.KeyIDLength / 2
	const cipherEnd = idEnd + chacha20poly1305.KeySize
	derived, err := hkdf.Key(sha256.New, secret, nil, "pannier sealed values", cipherEnd+sha256.Size)
	if err != nil {
		return nil, err
	}
	aead, err := chacha20poly1305.NewX(derived[idEnd:cipherEnd])
	return &ValueKey{structs.KeyID(hex.EncodeToString(derived[:idEnd])), aead, derived[cipherEnd:]}, err
}

// ID names the key without giving it away.
func (k *ValueKey) ID() structs.KeyID { return k.id }

// Seal returns the value as it is to be stored, whatever it looks like.
func (k *ValueKey) Seal(value string) string {
	mac := hmac.New(sha256.New, k.nonceKey)
	mac.Write([]byte(value))
	nonce := mac.Sum(nil)[:nonceSize:nonceSize]
	return structs.SealedValue(k.id, k.aead.Seal(nonce, nonce, []byte(value), nil))
}

// Open undoes Seal.
func (k *ValueKey) Open(sealed string) (string, error) {
	id, encrypted := structs.ParseSealed(sealed)
	if id != k.id {
		return "", errDamaged
	}
	value, err := k.aead.Open(nil, []byte(encrypted[:nonceSize]), []byte(encrypted[nonceSize:]), nil)
	if err != nil {
		return "", errDamaged
	}
	return string(value), nil
}
