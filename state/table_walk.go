package state

import "github.com/hashicorp/go-memdb"

// tableIndex is one of memdb's indexes, but not a multiIndex.
type tableIndex[T any] struct {
	table *table[T]
	name  string
}

func (t *table[T]) source(index string, group key) source {
	return source{keys: tableIndex[T]{t, index}, group: string(group)}
}

func (i tableIndex[T]) open(s *Snapshot, prefix string) walker {
	t, tx := i.table, s.tx
	if t.part != nil {
		s.noteTable(t.id)
		walk := tableIndex[volumeRow]{volumeRows, i.name}.open(s, prefix)
		return func(within span, visit func(key string, row any) bool) {
			walk(within, func(key string, whole any) bool {
				row := *t.part(whole.(*volumeRow))
				return row == nil || visit(key, row)
			})
		}
	}
	if d := t.draftIn(s); d != nil {
		d.flush()
		tx = tx.Snapshot()
	} else if s.noted != nil {
		t.seek(s, i.name, key(prefix))
	}
	return func(within span, visit func(key string, row any) bool) {
		for row := range rowsOf[T](startOf(tx, t.name, i.name, within)) {
			if !within.step(string(t.position(i.name, row)), row, visit) {
				return
			}
		}
	}
}

// startOf returns the rows from the span's start, or in reverse from its limit, and on beyond its other end.
func startOf(tx *memdb.Txn, table, index string, within span) memdb.ResultIterator {
	switch {
	case !within.reverse:
		return assertOK(tx.LowerBound(table, index, key(within.from)))
	case within.to == "":
		return assertOK(tx.GetReverse(table, index, key{}))
	}
	return assertOK(tx.ReverseLowerBound(table, index, key(within.to)))
}
