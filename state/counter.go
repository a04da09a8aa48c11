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

// A counter counts a group. Counters are never persisted, and no command writes
// one: they follow from the rows as those are written, so they cannot drift.
type counter struct {
	group group
	rows  int
}

var counters = &table[counter]{name: "counters", key: func(c *counter) key { return c.group.key() }}

func (g group) key() key { return append(key{byte(g.table)}, keyOf(g.first, g.second)...) }

// countChanges gathers how a transaction changes the counters.
type countChanges map[group]int

// count adds a row, which may be nil, to its group.
func (t *table[T]) count(changes countChanges, row *T, rows int) {
	if row != nil && t.groupOf != nil {
		first, second := t.groupOf(row)
		changes[group{t.id, first, second}] += rows
	}
}

func (changes countChanges) write(tx *memdb.Txn) {
	var changed []*counter
	for g, rows := range changes {
		if rows == 0 {
			continue
		}
		if old := counters.get(&Snapshot{tx: tx}, g.key()); old != nil {
			rows += old.rows
		}
		changed = append(changed, &counter{g, rows})
	}
	for _, c := range changed {
		if c.rows == 0 {
			assertOK(c, tx.Delete(counters.name, c))
		} else {
			counters.insert(tx, c)
		}
	}
}

// rowsIn counts one group, with the transaction's own writes. No Watch hears of it.
func (t *table[T]) rowsIn(s *Snapshot, first, second string) (rows int) {
	g := group{t.id, first, second}
	if stored := counters.get(&Snapshot{tx: s.tx}, g.key()); stored != nil {
		rows = stored.rows
	}
	if s.drafts != nil {
		rows += s.drafts.countChanges[g]
	}
	return rows
}

// groups lists the table's counters. To a Watch, that is a read of the table.
func (t *table[T]) groups(s *Snapshot) iter.Seq[*counter] {
	t.first(s, primary, key{})
	return counters.list(&Snapshot{tx: s.tx}, primary, key{byte(t.id)})
}
