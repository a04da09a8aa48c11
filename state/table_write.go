package state

import (
	"reflect"
	"slices"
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
	t.shareWithNeighbours(tx.version, row)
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
	t.write(tx.writer, before, after)
	tx.undo = append(tx.undo, func() { t.write(tx.writer, after, before) })
	tx.header.Tables[t.id] = tx.changes.Index
	if t.log != nil {
		log := t.log(tx.changes)
		*log = append(*log, Change[T]{Before: before, After: after})
	}
}

// insert is put with no stamp, no notice and no way back.
func (t *table[T]) insert(w *writer, row *T) {
	t.shareWithNeighbours(w.next, row)
	t.write(w, t.lookUp(w.next, t.key(row)), row)
}

// write replaces a stored row in every index. Either may be nil. Should an index fail on the row, nothing has been written.
func (t *table[T]) write(w *writer, before, after *T) {
	var room [2][8]indexKey
	old, keys := t.appendKeys(room[0][:0], before), t.appendKeys(room[1][:0], after)
	for _, k := range old {
		if !slices.Contains(keys, k) {
			w.change(k).Delete(k.key)
		}
	}
	for _, k := range keys {
		w.change(k).Set(k.key, after)
	}
	t.count(w.countChanges, before, -1)
	t.count(w.countChanges, after, +1)
}

func (t *table[T]) appendKeys(keys []indexKey, row *T) []indexKey {
	if row == nil {
		return keys
	}
	own := string(t.key(row))
	for _, index := range t.secondaries {
		add := func(group key) {
			whole := string(group) + own + index.noteOf(row)
			// The primary key is a part of this one, and needs no memory of its own.
			keys, own = append(keys, indexKey{index.id, whole}), whole[len(group):][:len(own)]
		}
		if index.many != nil {
			for _, group := range index.many(row) {
				add(group)
			}
		} else if group := index.one(row); group != nil {
			add(group)
		}
	}
	return append(keys, indexKey{t.primary, own})
}

func (s secondary[T]) noteOf(row *T) string {
	if s.note == nil {
		return ""
	}
	return s.note(row)
}

// neighbours is how many rows on each side a row may share with. Those with IDs alike tend to have settings alike.
const neighbours = 2

func (t *table[T]) shareWithNeighbours(v *version, row *T) {
	if t.share == nil {
		return
	}
	own := string(t.key(row))
	for _, side := range []span{{from: own}, {to: own, reverse: true}} {
		seen := 0
		v.trees[t.primary].walk("", side, func(_ string, other any) bool {
			t.share(row, other.(*T))
			seen++
			return seen < neighbours
		})
	}
}
