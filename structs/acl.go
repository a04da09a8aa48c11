package structs

import (
	"crypto/sha256"
	"encoding/hex"
	"time"
)

// ACLPolicy is a named set of rules, kept as the text that the user wrote.
type ACLPolicy struct {
	Name, Description, Rules string
	CreateIndex, ModifyIndex uint64
}

// ACLToken grants its bearer the policies that it names. Only a hash of its
// secret is stored.
type ACLToken struct {
	AccessorID               string
	SecretHash               string
	Name                     string
	Management               bool
	Global                   bool
	Policies                 []string
	CreatedAt                time.Time
	ExpiresAt                time.Time // zero: never
	CreateIndex, ModifyIndex uint64
}

// HashSecret returns what is stored in place of a token's or a node's secret.
// Those are random, so a plain hash is enough.
func HashSecret(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}
