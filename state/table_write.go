package state

import (
	"cmp"
	"reflect"

	"github.com/hashicorp/go-memdb"
)

// put writes a new row, which nothing else may hold yet. It reports false, and
// does nothing, if that is the stored row itself.
func (t *table[T]) put(tx *txn, row *T) bool {
	old := t.get(&tx.Snapshot, t.key(row))
	if old == row {
		return false
	}
	if t.stamp != nil {
		t.stamp(row, old, tx.changes)
	}
	t.shareWithNeighbours(&tx.Snapshot, row)
	t.change(tx, old, row)
	return true
}

func (t *table[T]) remove(tx *txn, row *T) {
	if old := t.get(&tx.Snapshot, t.key(row)); old != nil {
		t.change(tx, old, nil)
	}
}

func (t *table[T]) change(tx *txn, before, after *T) {
	tx.mustFit(t.since, reflect.ValueOf(after))
	t.write(&tx.Snapshot, before, after)
	tx.undo = append(tx.undo, func() { t.write(&tx.Snapshot, after, before) })
	tx.header.noteChange(t.id, tx.changes.Index)
	if t.log != nil {
		log := t.log(tx.changes)
		*log = append(*log, Change[T]{Before: before, After: after})
	}
}

// rewrite is put with no stamp, no notice and no way back.
func (t *table[T]) rewrite(s *Snapshot, row *T) { t.write(s, t.lookUp(s, t.key(row)), row) }

// write replaces a stored row. Either may be nil, but not both.
func (t *table[T]) write(s *Snapshot, before, after *T) {
	t.store(s, t.key(cmp.Or(after, before)), after)
	t.count(s.drafts.countChanges, before, -1)
	t.count(s.drafts.countChanges, after, +1)
}

func (t *table[T]) store(s *Snapshot, k key, row *T) {
	if t.part != nil {
		t.storePart(s, k, row)
	} else {
		t.draftIn(s).write(k, row)
	}
}

func (t *table[T]) insert(tx *memdb.Txn, row *T) { assertOK(row, tx.Insert(t.name, row)) }

// neighbours is how many rows on each side a row may share with. Those with IDs alike tend to have settings alike.
const neighbours = 2

func (t *table[T]) shareWithNeighbours(s *Snapshot, row *T) {
	if t.share == nil {
		return
	}
	// What is in memdb will do, and the draft need not be written for it.
	own, walk := string(t.key(row)), tableIndex[T]{t, primary}.open(&Snapshot{tx: s.tx}, "")
	for _, side := range []span{{from: own}, {to: own, reverse: true}} {
		seen := 0
		walk(side, func(_ string, other any) bool {
			t.share(row, other.(*T))
			seen++
			return seen < neighbours
		})
	}
}
