package acl

import (
	"time"
)

// Policy is a named set of rules, kept as the text that the user wrote.
type Policy struct {
	Name, Description, Rules string
	// Workload, if set, has the policy granted to its tasks.
	Workload                 *Workload `codec:",omitempty" since:"2"`
	CreateIndex, ModifyIndex uint64
}

// Token grants its bearer the policies that it names. Only a hash of its
// secret is stored.
type Token struct {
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

// Expired reports whether the token has run out.
func (t *Token) Expired(now time.Time) bool { return !t.ExpiresAt.IsZero() && !now.Before(t.ExpiresAt) }
