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
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-memdb"

	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// Store is the state of one server. One goroutine writes to it; any number read.
type Store struct {
	current atomic.Pointer[database]
}

// database is replaced whole by a restore, which closes abandoned.
type database struct {
	*memdb.MemDB
	abandoned chan struct{}
	// memos holds a *memo for each key that Remember was given.
	memos sync.Map
}

func newDatabase() *database {
	schema := &memdb.DBSchema{Tables: map[string]*memdb.TableSchema{}}
	for _, t := range append(tables(), counters, keySetRows) {
		table := t.schema()
		schema.Tables[table.Name] = table
	}
	return &database{MemDB: assertOK(memdb.NewMemDB(schema)), abandoned: make(chan struct{})}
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

// Entry is a command at its index in the log, with the time at which the leader stamped it.
type Entry struct {
	Index   uint64
	At      time.Time
	Command Command
}

// Result is what an entry changed, or else why it changed nothing.
type Result struct {
	Changes *Changes
	Err     error
}

// ApplyError is about an entry that could be neither carried out nor refused.
type ApplyError struct{ message string }

func (e *ApplyError) Error() string { return e.message }

// Apply is ApplyAll for one entry.
func (s *Store) Apply(index uint64, now time.Time, cmd Command) (*Changes, error) {
	results, err := s.ApplyAll([]Entry{{index, now, cmd}})
	if err != nil {
		return nil, err
	}
	return results[0].Changes, results[0].Err
}

// ApplyAll carries out the entries in order. Readers see them all at once; the
// state that results does not depend on which were applied together.
//
// An error means that one could be neither carried out nor refused, and that nothing has changed.
// The caller must apply no more: another server may not have failed, and the states would part.
func (s *Store) ApplyAll(entries []Entry) ([]Result, error) {
	return s.current.Load().applyAll(entries, true)
}

// Try returns the error that the command would end in if it were the next entry. It changes
// nothing and holds up no writer, so any goroutine may call it. The command is used up.
func (s *Store) Try(now time.Time, cmd Command) error {
	fork := &database{MemDB: s.current.Load().Snapshot()}
	next := (&Snapshot{db: fork, tx: fork.Txn(false)}).Index() + 1
	results, err := fork.applyAll([]Entry{{next, now, cmd}}, false)
	if err != nil {
		return err
	}
	return results[0].Err
}

// begin starts a transaction.
func (db *database) begin() *Snapshot {
	return &Snapshot{db: db, tx: db.Txn(true), drafts: &drafts{countChanges: countChanges{}, keySets: keySetDrafts{}}}
}

func (s *Snapshot) commit() {
	s.drafts.flush(s.tx)
	s.tx.Commit()
}

func (db *database) applyAll(entries []Entry, keep bool) (results []Result, err error) {
	writing := db.begin()
	defer writing.tx.Abort()
	var entry Entry
	defer func() {
		if p := recover(); p != nil {
			results, err = nil, &ApplyError{fmt.Sprintf("log entry %d (%T) cannot be applied: %v\n%s", entry.Index, entry.Command, p, debug.Stack())}
		}
	}()
	results = make([]Result, len(entries))
	for i := range entries {
		entry = entries[i]
		results[i].Changes, results[i].Err = writing.apply(entry)
	}
	if keep {
		writing.commit()
	}
	return results, nil
}

func (s *Snapshot) apply(entry Entry) (changes *Changes, err error) {
	tx := &txn{Snapshot: *s, now: entry.At, header: *s.meta(), changes: &Changes{Index: entry.Index, At: entry.At}}
	defer func() {
		// Format 1 took a panic for a refusal. Its logs may hold such an entry, and its servers still skip one.
		if tx.header.format() == 1 && !tx.tooNew {
			if p := recover(); p != nil {
				changes, err = nil, errs.Errorf(errs.Internal, "entry %d (%T) was not applied: %v", entry.Index, entry.Command, p)
			}
		}
		if err != nil {
			for _, undo := range slices.Backward(tx.undo) {
				undo()
			}
		}
	}()
	if err := entry.Command.apply(tx); err != nil {
		return nil, err
	}
	tx.settle()
	header := tx.header
	header.Index = entry.Index
	metas.draftIn(s).write(metaKey, &header)
	return tx.changes, nil
}

// assertOK is for memdb's errors, which only a wrong schema causes.
func assertOK[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
