// Package state holds the replicated state: go-memdb tables, the queries on
// them, and the commands that change them.
//
// A command applies whole or not at all. It reads no clock and draws no random
// number, so the same log gives the same state, with or without a snapshot in
// between. The next state of a claim or an attachment comes from structs.
//
// Rows are shared with every reader: never change one in place.
package state

import (
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-memdb"

	"github.com/pannier-io/pannier/structs"
)

// Store is the state of one server. One goroutine writes to it; any number read.
type Store struct {
	current atomic.Pointer[database]
}

// database is replaced whole by a restore, which closes abandoned.
type database struct {
	*memdb.MemDB
	abandoned      chan struct{}
	instanceCounts instanceCounts
}

func newDatabase() *database {
	schema := &memdb.DBSchema{Tables: map[string]*memdb.TableSchema{}}
	for _, t := range tables() {
		table := t.schema()
		schema.Tables[table.Name] = table
	}
	return &database{MemDB: sure(memdb.NewMemDB(schema)), abandoned: make(chan struct{})}
}

// NewStore returns a store that holds only the default namespace.
func NewStore() *Store {
	db := newDatabase()
	tx := db.Txn(true)
	metas.insert(tx, &meta{})
	namespaces.insert(tx, &structs.Namespace{Name: structs.DefaultNamespace, Description: "Default shared namespace"})
	tx.Commit()
	s := &Store{}
	s.current.Store(db)
	return s
}

// Snapshot returns the state as it is now. It is cheap, and never changes.
func (s *Store) Snapshot() *Snapshot {
	db := s.current.Load()
	return &Snapshot{db: db, tx: db.Txn(false)}
}

// Apply carries out the command as the log entry at index, stamped now by the
// leader. If it returns an error, nothing has changed.
func (s *Store) Apply(index uint64, now time.Time, cmd Command) (changes *Changes, err error) {
	db := s.current.Load()
	tx := &txn{Snapshot: Snapshot{db: db, tx: db.Txn(true)}, now: now, changes: &Changes{Index: index, At: now}}
	defer func() {
		// An entry that crashed one server would crash them all, at every start.
		if p := recover(); p != nil {
			changes, err = nil, structs.Errorf(structs.ErrInternal, "entry %d (%T) was not applied: %v", index, cmd, p)
		}
		tx.tx.Abort()
	}()
	tx.header = *tx.meta()
	if err := cmd.apply(tx); err != nil {
		return nil, err
	}
	tx.settle()
	tx.header.Index = index
	m := tx.header
	metas.insert(tx.tx, &m)
	tx.tx.Commit()
	return tx.changes, nil
}

// sure is for memdb's errors, which only a wrong schema causes.
func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
