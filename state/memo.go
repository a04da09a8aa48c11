package state

import "slices"

// query is a read that can be made again, to learn whether its rows have changed.
type query struct {
	table       tableID
	name, index string
	key         key
	// one is true if only the first row was asked for.
	one bool
	// changed belongs to a node of memdb's tree that holds all the rows. Nodes
	// are never written to, so the same channel means the same rows. It is nil in a query that only names a table.
	changed <-chan struct{}
}

// repeat reports whether the query finds the same rows in s.
func (q query) repeat(s *Snapshot) bool {
	then := q.changed
	if then == nil {
		s.note(q)
		return true
	}
	if q.one {
		changed, _, err := s.tx.FirstWatch(q.name, q.index, q.key)
		q.changed = assertOK(changed, err)
	} else {
		q.changed = assertOK(s.tx.Get(q.name, q.index, q.key)).WatchCh()
	}
	s.note(q)
	return q.changed == then
}

type memo[V any] struct {
	value   V
	queries []query
}

// Remember returns what derive makes of the state, and runs it only if a row that it
// read has changed since it last ran for the key. It pays for a few queries of many rows.
// Without it, a page of volumes takes three quarters longer at 2,000 nodes: see docs/performance.md.
// The key's type should be the caller's own, and the value is shared.
func Remember[K comparable, V any](s *Snapshot, key K, derive func(*Snapshot) V) V {
	if known, ok := s.db.memos.Load(key); ok {
		if m := known.(*memo[V]); !slices.ContainsFunc(m.queries, func(q query) bool { return !q.repeat(s) }) {
			return m.value
		}
	}
	m := &memo[V]{}
	m.value = derive(&Snapshot{db: s.db, tx: s.tx, cost: s.cost, noted: func(q query) {
		m.queries = append(m.queries, q)
		s.note(q)
	}})
	s.db.memos.Store(key, m)
	return m.value
}
