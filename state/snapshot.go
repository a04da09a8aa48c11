package state

// Snapshot is the state at one moment. A query for one row returns nil if there is none.
type Snapshot struct {
	db      *database
	version *version
	// reads, if set, is told of each query.
	reads *reads
	// writer is nil outside a transaction.
	writer *writer
}

// isWriting reports whether a write through the snapshot would change the tree in place.
func (s *Snapshot) isWriting(t *tree) bool { return s.writer != nil && t.born == s.version.number }

// Rows returns how many rows there are, in all tables.
func (s *Snapshot) Rows() (rows int) {
	for _, t := range tables() {
		rows += t.size(s)
	}
	return rows
}

// Index returns the index of the last entry that was applied.
func (s *Snapshot) Index() uint64 { return s.meta().Index }

// Epoch returns a number that rises each time that a backup is restored.
func (s *Snapshot) Epoch() uint64 { return s.meta().Epoch }

// meta is the one row that describes the state as a whole.
type meta struct {
	Index uint64
	// Tables holds the last entry that changed each table.
	Tables [maxTables]uint64
	Epoch  uint64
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

var metaKey = keyOf("meta")

var metas = &table[meta]{id: metaTable, name: "meta", key: func(*meta) key { return metaKey }}

// meta is not watched: every entry changes it.
func (s *Snapshot) meta() *meta { return metas.lookUp(s.version, metaKey) }
