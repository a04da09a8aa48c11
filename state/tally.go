package state

import (
	"iter"

	"github.com/hashicorp/go-memdb"
)

// A group is some of a table's rows. The zero value is none.
type group struct {
	table         tableID
	first, second string
}

// A counter counts a group. Tallies are never persisted, and no command writes
// one: they follow from the rows on their way into memdb, so they cannot drift.
type counter struct {
	group group
	rows  int
}

var tallies = &table[counter]{name: "tallies", key: func(t *counter) key { return t.group.key() }}

func (g group) key() key { return append(key{byte(g.table)}, keyOf(g.first, g.second)...) }

// recount gathers how a transaction changes the tallies.
type recount map[group]int

// count adds a row, which may be nil, to its group.
func (t *table[T]) count(r recount, row *T, rows int) {
	if row != nil && t.groupOf != nil {
		first, second := t.groupOf(row)
		r[group{t.id, first, second}] += rows
	}
}

func (r recount) write(tx *memdb.Txn) {
	var changed []*counter
	for g, rows := range r {
		if rows == 0 {
			continue
		}
		if old := tallies.get(&Snapshot{tx: tx}, g.key()); old != nil {
			rows += old.rows
		}
		changed = append(changed, &counter{g, rows})
	}
	for _, t := range changed {
		if t.rows == 0 {
			assertOK(t, tx.Delete(tallies.name, t))
		} else {
			tallies.insert(tx, t)
		}
	}
}

// groups lists the table's tallies. To a Watch, that is a read of the table.
func (t *table[T]) groups(s *Snapshot) iter.Seq[*counter] {
	firstOf(t.all(s))
	return tallies.list(&Snapshot{tx: s.tx}, primary, key{byte(t.id)})
}
