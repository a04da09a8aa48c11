package state

import (
	"crypto/sha256"
	"iter"
	"slices"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// SealingFormat is the first format in which secrets are sealed.
const SealingFormat = 2

// Sealing says how the secrets in the state are sealed. It names keys and holds none, so no entry needs one to be applied.
type Sealing struct {
	// Usable are the keys that a quorum of the servers holds, and Active is the one of them that seals.
	Usable []structs.KeyID
	Active structs.KeyID
	// Unfinished is true while a secret may be in the clear, or under a usable key that is not the active one.
	Unfinished bool
	// WasClear is true if the servers' files may hold secrets in the clear. Once none is left in the state, that gives way to ClearUntil.
	WasClear bool
	// ClearUntil is an index. Entries up to it, and Raft snapshots before it, are to leave the servers' disks.
	ClearUntil uint64
}

func (m *meta) sealing() Sealing {
	if m.Sealing == nil {
		return Sealing{}
	}
	return *m.Sealing
}

// Sealing returns how the secrets are sealed.
func (s *Snapshot) Sealing() Sealing { return s.meta().sealing() }

// UseKeys says which keys a quorum of the servers holds.
type UseKeys struct {
	Usable []structs.KeyID
	Active structs.KeyID
	// WasClear carries over, to a restored backup, that the servers' files may hold secrets in the clear.
	WasClear bool
}

func (c *UseKeys) apply(tx *txn) error {
	if c.Active != "" && !slices.Contains(c.Usable, c.Active) {
		return errs.Errorf(errs.Invalid, "key %s is not among the usable ones", c.Active)
	}
	next := tx.header.sealing()
	next.Usable, next.Active, next.Unfinished, next.WasClear = c.Usable, c.Active, true, next.WasClear || c.WasClear
	tx.header.Sealing, tx.changes.Sealing = &next, true
	return nil
}

// Reseal replaces secrets with the same ones under the active key. Each is replaced in all rows at once, so what was equal
// stays equal. It is no change to a row: indexes stay, and no job gets a new version.
type Reseal struct {
	// Values holds the new values, by the ValueSum of the old ones.
	Values map[string]string
	// Last is true if no secret is left to be sealed anew.
	Last bool
}

// ValueSum stands for a value that may be in the clear.
func ValueSum(value string) string {
	sum := sha256.Sum256([]byte(value))
	return string(sum[:])
}

func (c *Reseal) apply(tx *txn) error {
	if len(c.Values) > 0 {
		tx.replaceSecrets(func(old string) string {
			if value, listed := c.Values[ValueSum(old)]; listed {
				return value
			}
			return old
		})
	}
	if next := tx.header.sealing(); c.Last {
		if next.WasClear {
			next.ClearUntil = tx.changes.Index
		}
		next.Unfinished, next.WasClear = false, false
		tx.header.Sealing, tx.changes.Sealing = &next, true
	}
	return nil
}

func (tx *txn) replaceSecrets(replace func(string) string) {
	// An allocation points at its version of the job, which may be in no table.
	versions := map[*workload.Job]*workload.Job{}
	for _, alloc := range slices.Collect(allocs.all(&tx.Snapshot)) {
		if versions[alloc.Job] == nil {
			versions[alloc.Job] = structs.ReplaceSecrets(alloc.Job, replace)
		}
		if next := *alloc; versions[alloc.Job] != alloc.Job {
			next.Job = versions[alloc.Job]
			allocs.rewrite(&tx.Snapshot, &next)
		}
	}
	for _, t := range tables() {
		t.replaceSecrets(tx, replace)
	}
}

func (t *table[T]) replaceSecrets(tx *txn, replace func(string) string) {
	for _, row := range slices.Collect(t.secretHolders(&tx.Snapshot)) {
		if next := structs.ReplaceSecrets(row, replace); next != row {
			t.shareWithNeighbours(&tx.Snapshot, next)
			t.rewrite(&tx.Snapshot, next)
		}
	}
}

func (t *table[T]) secretHolders(s *Snapshot) iter.Seq[*T] {
	if !structs.MayHoldSecrets[T]() {
		return func(func(*T) bool) {}
	}
	return t.all(s)
}

func (t *table[T]) visitSecrets(s *Snapshot, visit func(values []string)) {
	for row := range t.secretHolders(s) {
		visit(structs.SecretValues(row))
	}
}

// SecretValues returns every secret that is stored, once, as it is stored. It reads the whole state.
func (s *Snapshot) SecretValues() []string {
	var all queue[string]
	add := func(values []string) {
		for _, value := range values {
			all.add(value)
		}
	}
	for _, t := range tables() {
		t.visitSecrets(s, add)
	}
	seen := map[*workload.Job]bool{}
	for alloc := range allocs.all(s) {
		if !seen[alloc.Job] {
			seen[alloc.Job] = true
			add(structs.SecretValues(alloc.Job))
		}
	}
	return all.items
}
