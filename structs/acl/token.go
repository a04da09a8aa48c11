package acl

import (
	"time"

	"github.com/pannier-io/pannier/structs"
)

// Policy is a named set of rules, kept as the text that the user wrote.
type Policy struct {
	Name, Description, Rules string
	// Workload, if set, has the policy granted to its tasks.
	Workload                 *Workload `codec:",omitempty" since:"2"`
	CreateIndex, ModifyIndex uint64
}

// Role is a set of policies that tokens share.
type Role struct {
	ID, Name, Description    string
	Policies                 []string
	CreateIndex, ModifyIndex uint64
}

// Token grants its bearer the policies that it names, and those of its roles.
type Token struct {
	AccessorID string
	SecretHash string
	// Secret has the secret under SecretKey, sealed, as Terraform reads a token back. A cluster's first token has only its hash.
	Secret structs.Secrets `codec:",omitempty" since:"2,optional"`
	// Roles are IDs.
	Roles                    []string `codec:",omitempty" since:"2"`
	Name                     string
	Management               bool
	Global                   bool
	Policies                 []string
	CreatedAt                time.Time
	ExpiresAt                time.Time // zero: never
	CreateIndex, ModifyIndex uint64
}

// Expired reports whether the token has run out.
func (t *Token) Expired(now time.Time) bool { return !t.ExpiresAt.IsZero() && !now.Before(t.ExpiresAt) }

// SecretKey is the one key of a token's Secret.
const SecretKey = "secret"

// WithoutSecret returns the token as a command may carry it. What is sealed would be sealed again.
func (t *Token) WithoutSecret() *Token {
	next := *t
	next.Secret = nil
	return &next
}
