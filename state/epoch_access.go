package state

import (
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/acl"
)

// KeptAccess is what a restore takes from the present state, so that no purged node is let in again, and ACLs stay on.
type KeptAccess struct {
	Revocations []*structs.Revocation
	// Tokens and Policies count only if the backup is from before the first token. Anyone could take that otherwise.
	Bootstrapped bool
	Tokens       []*acl.Token
	Policies     []*acl.Policy
	Roles        []*acl.Role
	// Restorer is the management token of an operator who has none of the backup's.
	Restorer *acl.Token
}

func accessOf(present *Snapshot) *KeptAccess {
	kept := &KeptAccess{Revocations: slices.Collect(revocations.all(present)), Bootstrapped: present.ACLBootstrap() != 0}
	if kept.Bootstrapped {
		kept.Policies, kept.Roles = slices.Collect(policies.all(present)), slices.Collect(roles.all(present))
		for token := range tokens.all(present) {
			kept.Tokens = append(kept.Tokens, token.WithoutSecret())
		}
	} else if kept.Revocations == nil {
		return nil
	}
	return kept
}

// carryOver also removes the backup's join tokens, which may have been used since.
func (k *KeptAccess) carryOver(tx *txn) {
	tx.removeJoinTokens()
	if k == nil {
		return
	}
	for _, revoked := range k.Revocations {
		revocations.put(tx, new(*revoked))
	}
	if k.Restorer != nil && tx.TokenByHash(k.Restorer.SecretHash) == nil {
		tokens.put(tx, new(*k.Restorer))
	}
	if !k.Bootstrapped || tx.header.ACLBootstrap != 0 {
		return
	}
	tx.header.ACLBootstrap = tx.changes.Index
	for _, token := range k.Tokens {
		tokens.put(tx, new(*token))
	}
	for _, policy := range k.Policies {
		policies.put(tx, new(*policy))
	}
	for _, role := range k.Roles {
		roles.put(tx, new(*role))
	}
}
