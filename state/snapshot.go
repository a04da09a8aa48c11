package state

import (
	"context"

	"github.com/hashicorp/go-memdb"
)

// Snapshot is the state at one moment. A query for one row returns nil if there is none.
type Snapshot struct {
	db *database
	tx *memdb.Txn
	// noted, if set, is told of each query.
	noted func(query)
	// cost, if set, is added to by each query.
	cost *Cost
	// drafts is nil outside a transaction.
	drafts *drafts
}

// Index returns the index of the last entry that was applied.
func (s *Snapshot) Index() uint64 { return s.meta().Index }

// Epoch returns a number that rises each time that a backup is restored.
func (s *Snapshot) Epoch() uint64 { return s.meta().Epoch }

// Watch is a snapshot that remembers what is read through it. It is for one goroutine.
type Watch struct {
	*Snapshot
	set  memdb.WatchSet
	read [maxTables]bool
}

// Watch returns the same state, as a view that can wait for its results to change.
func (s *Snapshot) Watch() *Watch {
	w := &Watch{set: memdb.NewWatchSet()}
	w.Snapshot = &Snapshot{db: s.db, tx: s.tx, cost: &Cost{}, noted: func(q query) {
		if w.read[q.table] = true; q.changed != nil {
			w.set.Add(q.changed)
		}
	}}
	w.set.Add(s.db.abandoned)
	return w
}

// Index returns the last entry that changed a table that was read. It is at least 1.
func (w *Watch) Index() uint64 {
	index, m := uint64(1), w.meta()
	for id, read := range w.read {
		if read {
			index = max(index, m.lastChange(tableID(id)))
		}
	}
	return index
}

// Wait returns nil once anything that was read may have changed, or else the context's error.
func (w *Watch) Wait(ctx context.Context) error { return w.set.WatchCtx(ctx) }

func (s *Snapshot) note(q query) {
	if s.noted != nil {
		s.noted(q)
	}
}

// noteTable makes the table's changes count in a Watch's index. The read that wakes it is of another.
func (s *Snapshot) noteTable(id tableID) { s.note(query{table: id}) }

// Cost is what some queries have read: rows, and the entries of indexes that they stepped on to find them.
type Cost struct{ Rows, Keys int }

// Cost returns what has been read so far.
func (w *Watch) Cost() Cost { return *w.cost }

func (s *Snapshot) spend(cost Cost) {
	if s.cost != nil {
		s.cost.Rows += cost.Rows
		s.cost.Keys += cost.Keys
	}
}

// meta is the one row that describes the state as a whole.
type meta struct {
	Index uint64
	// Tables, and after it LaterTables, hold the last entry that changed each table. LaterTables is replaced, never changed.
	Tables      [firstTables]uint64
	LaterTables []uint64 `codec:",omitempty" since:"2"`
	Epoch       uint64
	// ACLBootstrap is the entry that made the first token, or zero.
	ACLBootstrap uint64
	// Format is zero in format 1.
	Format    int    `codec:",omitempty" since:"2"`
	ClusterID string `codec:",omitempty" since:"2"`
	// RestoreIndex is the entry that started the epoch, and BackupIndex the last that its backup held.
	RestoreIndex, BackupIndex uint64 `codec:",omitempty" since:"2"`
	// Sealing is replaced, never changed.
	Sealing *Sealing `codec:",omitempty" since:"2"`
}

func (m *meta) lastChange(id tableID) uint64 {
	switch {
	case id < firstTables:
		return m.Tables[id]
	case int(id-firstTables) < len(m.LaterTables):
		return m.LaterTables[id-firstTables]
	}
	return 0
}

func (m *meta) noteChange(id tableID, index uint64) {
	if id < firstTables {
		m.Tables[id] = index
		return
	}
	later := make([]uint64, max(len(m.LaterTables), int(id-firstTables)+1))
	copy(later, m.LaterTables)
	later[id-firstTables], m.LaterTables = index, later
}

var metaKey = keyOf("meta")

var metas = &table[meta]{id: metaTable, name: "meta", key: func(*meta) key { return metaKey }}

// meta is not watched: every entry changes it.
func (s *Snapshot) meta() *meta { return metas.lookUp(&Snapshot{tx: s.tx, drafts: s.drafts}, metaKey) }
