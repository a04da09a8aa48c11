package state

import (
	"iter"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
	"github.com/pannier-io/pannier/structs/errs"
)

var policies = &table[acl.Policy]{
	id: policyTable, name: "policies",
	key: func(p *acl.Policy) key { return keyOf(p.Name) },
	indexes: map[string]index[acl.Policy]{
		"job": when(func(p *acl.Policy) bool { return p.Workload != nil }, func(p *acl.Policy) key { return keyOf(p.Workload.Namespace, p.Workload.JobID) }),
	},
	stamp: func(p, old *acl.Policy, c *Changes) {
		if p.CreateIndex, p.ModifyIndex = c.Index, c.Index; old != nil {
			p.CreateIndex = old.CreateIndex
		}
	},
	log: func(c *Changes) *[]Change[acl.Policy] { return &c.Policies },
}

var tokens = &table[acl.Token]{
	id: tokenTable, name: "tokens",
	key: func(t *acl.Token) key { return keyOf(t.AccessorID) },
	indexes: map[string]index[acl.Token]{
		"secret": func(t *acl.Token) key { return keyOf(t.SecretHash) },
	},
	stamp: func(t, old *acl.Token, c *Changes) {
		if t.CreateIndex, t.ModifyIndex, t.CreatedAt = c.Index, c.Index, c.At; old != nil {
			t.CreateIndex, t.CreatedAt = old.CreateIndex, old.CreatedAt
		}
	},
	log: func(c *Changes) *[]Change[acl.Token] { return &c.Tokens },
}

// ACLBootstrap returns the entry that made the first token, or zero. From then on ACLs are in force, whatever an agent's file says.
func (s *Snapshot) ACLBootstrap() uint64 { return s.meta().ACLBootstrap }

// Policy returns one ACL policy.
func (s *Snapshot) Policy(name string) *acl.Policy { return policies.get(s, keyOf(name)) }

// Policies lists ACL policies by name.
func (s *Snapshot) Policies(p Page) iter.Seq[*acl.Policy] { return policies.byID(s, p) }

// TaskRights returns what a task may do while its allocation has not ended. parse reads a stored policy.
func (s *Snapshot) TaskRights(id structs.AllocID, task string, parse func(string) (*acl.Rules, error)) (*acl.ACL, error) {
	alloc := s.Alloc(id)
	if alloc == nil || alloc.Status.Terminal() || alloc.Group().Task(task) == nil {
		return nil, errs.Errorf(errs.Denied, "task %.140q of allocation %s has ended", task, id.Short())
	}
	bearer := alloc.Bearer(task)
	var attached []*acl.Rules
	for policy := range policies.list(s, "job", keyOf(bearer.Namespace, bearer.JobID)) {
		if !policy.Workload.Covers(bearer.Workload) {
			continue
		}
		rules, err := parse(policy.Rules)
		if err != nil {
			// Leaving it out could leave out a deny.
			return nil, errs.Errorf(errs.Denied, "this server cannot read the policy %q", policy.Name)
		}
		attached = append(attached, rules)
	}
	return acl.ForTask(bearer, attached...), nil
}

// Token returns the ACL token with the accessor ID.
func (s *Snapshot) Token(accessor string) *acl.Token { return tokens.get(s, keyOf(accessor)) }

// TokenBySecret returns the ACL token with the secret, expired or not.
func (s *Snapshot) TokenBySecret(secret string) *acl.Token {
	return s.TokenByHash(structs.HashSecret(secret))
}

// TokenByHash returns the ACL token whose secret has the hash.
func (s *Snapshot) TokenByHash(secretHash string) *acl.Token {
	return tokens.first(s, "secret", keyOf(secretHash))
}

// Tokens lists ACL tokens by accessor ID.
func (s *Snapshot) Tokens(p Page) iter.Seq[*acl.Token] { return tokens.byID(s, p) }

// PutPolicy adds or replaces an ACL policy.
type PutPolicy struct{ Policy acl.Policy }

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
		return errs.Errorf(errs.NotFound, "ACL policy %q not found", c.Name)
	}
	policies.remove(tx, policy)
	return nil
}

// PutToken adds or replaces an ACL token.
type PutToken struct {
	Token acl.Token
	// Bootstrap marks the first token, of which there is one only, unless
	// ResetIndex names the entry that made the last.
	Bootstrap  bool
	ResetIndex uint64
}

func (c *PutToken) apply(tx *txn) error {
	if err := structs.ValidateID("accessor ID", c.Token.AccessorID); err != nil {
		return err
	}
	if twin := tx.TokenByHash(c.Token.SecretHash); twin != nil && twin.AccessorID != c.Token.AccessorID {
		return errs.Errorf(errs.Conflict, "another token has that secret")
	}
	if old := tx.Token(c.Token.AccessorID); old != nil && old.SecretHash == c.Token.SecretHash {
		c.Token.Secret = old.Secret
	}
	if c.Bootstrap {
		if done := tx.header.ACLBootstrap; done != 0 && done != c.ResetIndex {
			return errs.Errorf(errs.Invalid, "ACL bootstrap already done (reset index: %d)", done)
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
		tokens.remove(tx, &acl.Token{AccessorID: accessor})
	}
	return nil
}
