package state

import (
	"iter"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

var signingKeys = &table[structs.SigningKey]{
	id: signingKeyTable, name: "signing-keys", since: 2,
	key: func(k *structs.SigningKey) key { return keyOf(k.ID) },
}

// SigningKeys lists the keys by which a task's identity may have been signed.
func (s *Snapshot) SigningKeys() iter.Seq[*structs.SigningKey] { return signingKeys.all(s) }

// ActiveSigningKey returns nil until one has been needed.
func (s *Snapshot) ActiveSigningKey() *structs.SigningKey {
	return firstOf(filter(s.SigningKeys(), func(k *structs.SigningKey) bool { return k.RetireIndex == 0 }))
}

// AddSigningKey makes a key the active one. It forgets the retired ones that are older than every allocation which may still run.
type AddSigningKey struct {
	Key structs.SigningKey
	// Replaces is the active key's ID, or empty if there is none.
	Replaces string
}

func (c *AddSigningKey) apply(tx *txn) error {
	old := tx.ActiveSigningKey()
	if (old == nil) != (c.Replaces == "") || old != nil && old.ID != c.Replaces {
		return errs.Errorf(errs.Stale, "the signing key has been replaced meanwhile")
	}
	if old != nil {
		tx.forgetSigningKeys()
		retired := *old
		retired.Private, retired.RetireIndex = nil, tx.changes.Index
		signingKeys.put(tx, &retired)
	}
	c.Key.CreatedAt = tx.now
	signingKeys.put(tx, &c.Key)
	return nil
}

func (tx *txn) forgetSigningKeys() {
	oldest := tx.changes.Index
	for alloc := range allocs.all(&tx.Snapshot) {
		if !alloc.Status.Terminal() {
			oldest = min(oldest, alloc.CreateIndex)
		}
	}
	for _, k := range slices.Collect(tx.SigningKeys()) {
		if k.RetireIndex != 0 && k.RetireIndex < oldest {
			signingKeys.remove(tx, k)
		}
	}
}
