package state

import (
	"strings"
	"sync"
	"sync/atomic"
)

// database is the latest version, and those who wait for the next. It is replaced whole by a restore, which closes abandoned.
type database struct {
	latest    atomic.Pointer[version]
	abandoned chan struct{}
	// memos holds a *memo for each key that Remember was given.
	memos sync.Map

	// mu makes one step of a commit and of telling its listeners.
	mu sync.Mutex
	// interests holds each index's, under the whole parts of their prefixes.
	interests []map[string]map[interest]struct{}
}

// A listener is told of the first commit that writes under a prefix that was read.
type listener struct {
	reads *reads
	// since is the latest version when it began to listen.
	since   uint64
	changed bool
	// wake, if set, is closed as changed turns true.
	wake chan struct{}
}

type interest struct {
	listener *listener
	prefix   string
}

// newDatabase starts with what the writer has written.
func newDatabase(first *writer) *database {
	db := &database{abandoned: make(chan struct{}), interests: make([]map[string]map[interest]struct{}, indexCount)}
	for i := range db.interests {
		db.interests[i] = map[string]map[interest]struct{}{}
	}
	db.commit(first)
	return db
}

func (db *database) commit(w *writer) {
	w.countChanges.write(w)
	db.mu.Lock()
	defer db.mu.Unlock()
	db.latest.Store(w.next)
	for _, written := range w.written {
		db.tell(written)
	}
}

func (db *database) tell(written indexKey) {
	interests := db.interests[written.index]
	for length := 0; len(interests) > 0; {
		for i := range interests[written.key[:length]] {
			if l := i.listener; !l.changed && strings.HasPrefix(written.key, i.prefix) {
				if l.changed = true; l.wake != nil {
					close(l.wake)
				}
			}
		}
		part := strings.IndexByte(written.key[length:], 0)
		if part < 0 {
			return
		}
		length += part + 1
	}
}

func wholeParts(prefix string) string { return prefix[:strings.LastIndexByte(prefix, 0)+1] }

// listen reports whether what was read in the version is sure to be the same still. Either way, the caller must call forget.
func (db *database) listen(l *listener, read *version) bool {
	db.mu.Lock()
	latest := db.latest.Load()
	l.since = latest.number
	for prefix := range l.reads.prefixes {
		interests, under := db.interests[prefix.index], wholeParts(prefix.key)
		if interests[under] == nil {
			interests[under] = map[interest]struct{}{}
		}
		interests[under][interest{l, prefix.key}] = struct{}{}
	}
	db.mu.Unlock()

	for prefix := range l.reads.prefixes {
		if read.trees[prefix.index].mayDiffer(latest.trees[prefix.index], prefix.key) {
			return false
		}
	}
	return true
}

func (db *database) forget(l *listener) {
	db.mu.Lock()
	defer db.mu.Unlock()
	l.changed = true // it would no longer hear of a change
	for prefix := range l.reads.prefixes {
		interests, under := db.interests[prefix.index], wholeParts(prefix.key)
		if delete(interests[under], interest{l, prefix.key}); len(interests[under]) == 0 {
			delete(interests, under)
		}
	}
}

// holdsIn reports whether what the listener read is known to be the same in the version.
func (db *database) holdsIn(l *listener, v *version) bool {
	db.mu.Lock()
	defer db.mu.Unlock()
	return !l.changed && l.since <= v.number
}
