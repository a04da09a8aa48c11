package state

import (
	"context"
)

// Cost is what some queries have read: rows, and the keys that they went through to find them.
type Cost struct{ Rows, Keys int }

// maxPrefixes bounds what is remembered of the reads of one index. Past it, they count as a read of the whole index.
const maxPrefixes = 4096

// reads is what has been read through a snapshot.
type reads struct {
	prefixes map[indexKey]struct{}
	perIndex []int
	tables   [maxTables]bool
	cost     Cost
}

func newReads() *reads {
	return &reads{prefixes: map[indexKey]struct{}{}, perIndex: make([]int, indexCount)}
}

func (r *reads) add(prefix indexKey) {
	if r.perIndex[prefix.index] >= maxPrefixes {
		prefix.key = ""
	}
	known := len(r.prefixes)
	r.prefixes[prefix] = struct{}{}
	r.perIndex[prefix.index] += len(r.prefixes) - known
}

func (s *Snapshot) note(table tableID, index indexID, prefix string) {
	if s.reads != nil {
		s.reads.tables[table] = true
		s.reads.add(indexKey{index, prefix})
	}
}

func (s *Snapshot) spend(cost Cost) {
	if s.reads != nil {
		s.reads.cost.Rows += cost.Rows
		s.reads.cost.Keys += cost.Keys
	}
}

// Watch is a snapshot that remembers what is read through it. It is for one goroutine.
type Watch struct{ *Snapshot }

// Watch returns the same state, as a view that can wait for its results to change.
func (s *Snapshot) Watch() *Watch {
	return &Watch{&Snapshot{db: s.db, version: s.version, reads: newReads()}}
}

// Cost returns what has been read so far.
func (w *Watch) Cost() Cost { return w.reads.cost }

// Index returns the last entry that changed a table that was read. It is at least 1.
func (w *Watch) Index() uint64 {
	index, m := uint64(1), w.meta()
	for id, read := range w.reads.tables {
		if read {
			index = max(index, m.Tables[id])
		}
	}
	return index
}

// Wait returns nil once anything that was read may have changed, or else the context's error.
func (w *Watch) Wait(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	l := &listener{reads: w.reads, wake: make(chan struct{})}
	defer w.db.forget(l)
	if !w.db.listen(l, w.version) {
		return nil
	}
	select {
	case <-l.wake:
	case <-w.db.abandoned:
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}
