package state

import (
	"time"

	"github.com/pannier-io/pannier/structs"
)

// expiredTokenMemory is for how long a join token is called expired, and not unknown.
const expiredTokenMemory = 24 * time.Hour

var joinTokens = &table[structs.JoinToken]{
	id: joinTokenTable, name: "join-tokens", since: 2,
	key:     func(t *structs.JoinToken) key { return keyOf(t.SecretHash) },
	indexes: map[string]index[structs.JoinToken]{"expiry": func(t *structs.JoinToken) key { return key{}.at(t.ExpiresAt) }},
}

var revocations = &table[structs.Revocation]{
	id: revocationTable, name: "revocations", since: 2,
	key:     func(r *structs.Revocation) key { return keyOf(string(r.Node)) },
	indexes: map[string]index[structs.Revocation]{"age": func(r *structs.Revocation) key { return key{}.at(r.At) }},
}

// JoinToken returns the join token whose secret has the hash.
func (s *Snapshot) JoinToken(secretHash string) *structs.JoinToken {
	return joinTokens.get(s, keyOf(secretHash))
}

// CheckNotRevoked returns an errs.Denied if a purge has ended the node's certificate.
func (s *Snapshot) CheckNotRevoked(node structs.NodeID) error {
	if revoked := revocations.get(s, keyOf(string(node))); revoked != nil {
		return revoked.Refusal()
	}
	return nil
}

// PutJoinToken adds a join token, and removes those that expired long ago.
type PutJoinToken struct{ Token structs.JoinToken }

func (c *PutJoinToken) apply(tx *txn) error {
	for old := range joinTokens.list(&tx.Snapshot, "expiry", key{}) {
		if tx.now.Sub(old.ExpiresAt) <= expiredTokenMemory {
			break
		}
		joinTokens.remove(tx, old)
	}
	joinTokens.put(tx, &c.Token)
	return nil
}

// UseJoinToken counts one use of a join token.
type UseJoinToken struct{ SecretHash string }

func (c *UseJoinToken) apply(tx *txn) error {
	old := tx.JoinToken(c.SecretHash)
	if err := old.Admits(tx.now); err != nil {
		return err
	}
	token := *old
	token.Used++
	joinTokens.put(tx, &token)
	return nil
}

// DeleteJoinTokens removes all of them.
type DeleteJoinTokens struct{}

func (*DeleteJoinTokens) apply(tx *txn) error {
	tx.removeJoinTokens()
	return nil
}

func (tx *txn) removeJoinTokens() {
	for token := range joinTokens.all(&tx.Snapshot) {
		joinTokens.remove(tx, token)
	}
}

func (tx *txn) revoke(node structs.NodeID) {
	for old := range revocations.list(&tx.Snapshot, "age", key{}) {
		if !old.Lapsed(tx.now) {
			break
		}
		revocations.remove(tx, old)
	}
	revocations.put(tx, &structs.Revocation{Node: node, At: tx.now})
}
