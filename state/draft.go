package state

import (
	"bytes"
	"iter"
	"slices"

	"github.com/hashicorp/go-memdb"
)

// maxDrafted bounds a draft, which each query of its table reads through.
const maxDrafted = 48

// A draft holds a table's writes back from memdb, and queries see them all the same.
//
// memdb copies the path to a row in every index, and does so anew after each
// read. Written together, rows share those copies, and only a row's last version costs any.
// Without it, 100,000 volumes get a third fewer claim transitions a second: see docs/performance.md.
type draft[T any] struct {
	table *table[T]
	tx    *memdb.Txn
	// edits only grows, so a query can keep the part that it began with.
	edits []*edit[T]
	// recent is the last row that was read from memdb. A command asks for the same one again and again.
	recent struct {
		key key
		row *T
	}
}

type edit[T any] struct {
	key key
	// stored is the row in memdb, and row its successor. Either may be nil.
	stored, row *T
	positions   []position
}

// position is where a row sorts in a secondary index.
type position struct {
	index string
	key   key
}

// drafts is all that a transaction holds back.
type drafts struct {
	// tables holds a *draft[T] for each table that has been used.
	tables       [maxTables]interface{ flush() }
	countChanges countChanges
	keySets      keySetDrafts
}

func (all *drafts) flush(tx *memdb.Txn) {
	for _, d := range all.tables {
		if d != nil {
			d.flush()
		}
	}
	all.countChanges.write(tx)
	all.keySets.write(tx)
}

// draftIn returns nil outside a transaction.
func (t *table[T]) draftIn(s *Snapshot) *draft[T] {
	if s.drafts == nil {
		return nil
	}
	if s.drafts.tables[t.id] == nil {
		s.drafts.tables[t.id] = &draft[T]{table: t, tx: s.tx}
	}
	return s.drafts.tables[t.id].(*draft[T])
}

func (d *draft[T]) find(k key) *edit[T] {
	for _, e := range slices.Backward(d.edits) {
		if bytes.Equal(e.key, k) {
			return e
		}
	}
	return nil
}

func (d *draft[T]) get(k key) *T {
	if e := d.find(k); e != nil {
		return e.row
	}
	return d.stored(k)
}

func (d *draft[T]) stored(k key) *T {
	if d.recent.key == nil || !bytes.Equal(d.recent.key, k) {
		d.recent.row, _ = assertOK(d.tx.First(d.table.name, primary, k)).(*T)
		d.recent.key = k
	}
	return d.recent.row
}

// write sets the row under the primary key, or with nil removes it.
func (d *draft[T]) write(k key, row *T) {
	// Should an index fail on the row, it does so here, within the command that is at fault.
	positions := d.table.positions(k, row)
	e := d.find(k)
	if e == nil {
		if len(d.edits) == maxDrafted {
			d.flush()
		}
		e = &edit[T]{key: k, stored: d.stored(k)}
		d.edits = append(d.edits, e)
	}
	e.row, e.positions = row, positions
}

func (t *table[T]) positions(k key, row *T) []position {
	if row == nil || len(t.indexes)+len(t.multiIndexes) == 0 {
		return nil
	}
	for _, keysOf := range t.multiIndexes {
		keysOf(row)
	}
	positions := make([]position, 0, min(len(t.indexes), 4))
	for name, keyOf := range t.indexes {
		if group := keyOf(row); group != nil {
			positions = append(positions, position{name, append(group, k...)})
		}
	}
	return positions
}

func (d *draft[T]) flush() {
	for _, e := range d.edits {
		switch e.row {
		case e.stored:
		case nil:
			assertOK(e.stored, d.tx.Delete(d.table.name, e.stored))
		default:
			d.table.insert(d.tx, e.row)
		}
	}
	d.edits, d.recent.key = nil, nil
}

// placed is a row with its position in the index that is being read.
type placed[T any] struct {
	key key
	row *T
}

// under returns the drafted rows under the prefix, in the index's order.
func (d *draft[T]) under(index string, prefix key) (rows []placed[T]) {
	for _, e := range d.edits {
		if index == primary && e.row != nil && bytes.HasPrefix(e.key, prefix) {
			rows = append(rows, placed[T]{e.key, e.row})
		}
		for _, at := range e.positions {
			if at.index == index && bytes.HasPrefix(at.key, prefix) {
				rows = append(rows, placed[T]{at.key, e.row})
			}
		}
	}
	slices.SortFunc(rows, func(a, b placed[T]) int { return bytes.Compare(a.key, b.key) })
	return rows
}

// list merges the drafted rows under the prefix with the stored ones that they do not replace.
func (d *draft[T]) list(index string, prefix key, yield func(*T) bool) {
	if d.table.multiIndexes[index] != nil {
		d.flush() // a stored row would not tell under which of its keys it was found
	}
	edits, drafted := d.edits, d.under(index, prefix)
	for row := range rowsOf[T](assertOK(d.tx.Get(d.table.name, index, prefix))) {
		if slices.ContainsFunc(edits, func(e *edit[T]) bool { return e.stored == row }) {
			continue
		}
		for ; len(drafted) > 0 && bytes.Compare(drafted[0].key, d.table.position(index, row)) < 0; drafted = drafted[1:] {
			if !yield(drafted[0].row) {
				return
			}
		}
		if !yield(row) {
			return
		}
	}
	for _, rest := range drafted {
		if !yield(rest.row) {
			return
		}
	}
}

func (t *table[T]) position(index string, row *T) key {
	if index == primary {
		return t.key(row)
	}
	return append(t.indexes[index](row), t.key(row)...)
}

func rowsOf[T any](rows memdb.ResultIterator) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		for raw := rows.Next(); raw != nil && yield(raw.(*T)); raw = rows.Next() {
		}
	}
}
