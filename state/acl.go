package state

import (
	"iter"

	"github.com/pannier-io/pannier/structs"
)

var policies = &table[structs.ACLPolicy]{
	id: policyTable, name: "policies",
	key: func(p *structs.ACLPolicy) key { return keyOf(p.Name) },
	stamp: func(p, old *structs.ACLPolicy, c *Changes) {
		if p.CreateIndex, p.ModifyIndex = c.Index, c.Index; old != nil {
			p.CreateIndex = old.CreateIndex
		}
	},
	log: func(c *Changes) *[]Change[structs.ACLPolicy] { return &c.Policies },
}

var tokens = &table[structs.ACLToken]{
	id: tokenTable, name: "tokens",
	key: func(t *structs.ACLToken) key { return keyOf(t.AccessorID) },
	indexes: map[string]index[structs.ACLToken]{
		"secret": func(t *structs.ACLToken) key { return keyOf(t.SecretHash) },
	},
	stamp: func(t, old *structs.ACLToken, c *Changes) {
		if t.CreateIndex, t.ModifyIndex, t.CreatedAt = c.Index, c.Index, c.At; old != nil {
			t.CreateIndex, t.CreatedAt = old.CreateIndex, old.CreatedAt
		}
	},
	log: func(c *Changes) *[]Change[structs.ACLToken] { return &c.Tokens },
}

// Policy returns one ACL policy.
func (s *Snapshot) Policy(name string) *structs.ACLPolicy { return policies.get(s, keyOf(name)) }

// Policies lists ACL policies by name.
func (s *Snapshot) Policies(p Page) iter.Seq[*structs.ACLPolicy] { return policies.byID(s, p) }

// Token returns the ACL token with the accessor ID.
func (s *Snapshot) Token(accessor string) *structs.ACLToken { return tokens.get(s, keyOf(accessor)) }

// TokenBySecret returns the ACL token with the secret, expired or not.
func (s *Snapshot) TokenBySecret(secret string) *structs.ACLToken {
	return tokens.first(s, "secret", keyOf(structs.HashSecret(secret)))
}

// Tokens lists ACL tokens by accessor ID.
func (s *Snapshot) Tokens(p Page) iter.Seq[*structs.ACLToken] { return tokens.byID(s, p) }

// PutPolicy adds or replaces an ACL policy.
type PutPolicy struct{ Policy structs.ACLPolicy }

func (c *PutPolicy) apply(tx *txn) error {
	if err := structs.ValidateID("policy name", c.Policy.Name); err != nil {
		return err
	}
	policies.put(tx, &c.Policy)
	return nil
}

// DeletePolicy removes an ACL policy.
type DeletePolicy struct{ Name string }

func (c *DeletePolicy) apply(tx *txn) error {
	policy := tx.Policy(c.Name)
	if policy == nil {
		return structs.Errorf(structs.ErrNotFound, "ACL policy %q not found", c.Name)
	}
	policies.remove(tx, policy)
	return nil
}

// PutToken adds or replaces an ACL token.
type PutToken struct {
	Token structs.ACLToken
	// Bootstrap marks the first token, of which there is one only, unless
	// ResetIndex names the entry that made the last.
	Bootstrap  bool
	ResetIndex uint64
}

func (c *PutToken) apply(tx *txn) error {
	if err := structs.ValidateID("accessor ID", c.Token.AccessorID); err != nil {
		return err
	}
	if twin := tokens.first(&tx.Snapshot, "secret", keyOf(c.Token.SecretHash)); twin != nil && twin.AccessorID != c.Token.AccessorID {
		return structs.Errorf(structs.ErrConflict, "another token has that secret")
	}
	if c.Bootstrap {
		if done := tx.header.ACLBootstrap; done != 0 && done != c.ResetIndex {
			return structs.Errorf(structs.ErrInvalid, "ACL bootstrap already done (reset index: %d)", done)
		}
		tx.header.ACLBootstrap = tx.changes.Index
	}
	tokens.put(tx, &c.Token)
	return nil
}

// DeleteTokens removes those of the ACL tokens that exist.
type DeleteTokens struct{ Accessors []string }

func (c *DeleteTokens) apply(tx *txn) error {
	for _, accessor := range c.Accessors {
		tokens.remove(tx, &structs.ACLToken{AccessorID: accessor})
	}
	return nil
}
