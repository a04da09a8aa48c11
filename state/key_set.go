package state

import (
	"github.com/hashicorp/go-memdb"
	"github.com/tidwall/btree"
)

// A keySet names an index of volumes that is a sorted set of keys, held in one row of memdb. So it
// shares memdb's transactions, snapshots and watches, and a write of any of its keys wakes all who have read it.
//
// A key costs 35 bytes here, and 400 in an index of memdb's, which also shows a key only by way
// of its row. So a search would read every volume: see docs/performance.md.
type keySet string

type keySetRow struct {
	name keySet
	// keys shares its nodes with the rows before it, and is never changed once it is in memdb.
	keys *btree.Map[string, struct{}]
}

// keySetRows are never persisted: they follow from the volumes' rows as those are written.
var keySetRows = &table[keySetRow]{name: "key-sets", key: func(r *keySetRow) key { return keyOf(string(r.name)) }}

// setDegree makes nodes of up to 35 keys. Half a node then grows into a whole one in a single step, which fills one of Go's size classes.
const setDegree = 18

// keySetDrafts holds the sets that a transaction has changed.
type keySetDrafts map[keySet]*btree.Map[string, struct{}]

func (drafted keySetDrafts) write(tx *memdb.Txn) {
	for name, keys := range drafted {
		assertOK(keys, tx.Insert(keySetRows.name, &keySetRow{name, keys}))
	}
}

func (name keySet) stored(s *Snapshot) *btree.Map[string, struct{}] {
	if row := keySetRows.lookUp(&Snapshot{tx: s.tx, noted: s.noted}, keyOf(string(name))); row != nil {
		return row.keys
	}
	return btree.NewMap[string, struct{}](setDegree)
}

// move replaces one key with another. Either may be empty, for none.
func (name keySet) move(s *Snapshot, from, to string) {
	if from == to {
		return
	}
	keys := s.drafts.keySets[name]
	if keys == nil {
		keys = new(*name.stored(s)).Copy() // Copy writes to its receiver, which others may be reading
		s.drafts.keySets[name] = keys
	}
	if from != "" {
		keys.Delete(from)
	}
	if to != "" {
		keys.Set(to, struct{}{})
	}
}

func (name keySet) source(group key) source { return source{keys: name, group: string(group)} }

func (name keySet) open(s *Snapshot, _ string) walker {
	s.noteTable(volumeTable)
	s.noteTable(historyTable)
	keys := name.stored(s)
	if s.drafts != nil && s.drafts.keySets[name] != nil {
		keys = s.drafts.keySets[name].Copy()
	}
	return func(within span, visit func(key string, row any) bool) {
		step := func(key string, _ struct{}) bool { return within.step(key, nil, visit) }
		switch {
		case !within.reverse:
			keys.Ascend(within.from, step)
		case within.to == "":
			keys.Reverse(step)
		default:
			keys.Descend(within.to, step)
		}
	}
}
