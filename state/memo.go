package state

type memo[V any] struct {
	value    V
	listener *listener
}

// Remember returns what derive makes of the state, and runs it only if a row that it
// read has changed since it last ran for the key.
// Without it, a page of volumes takes three quarters longer at 2,000 nodes: see docs/performance.md.
// The key's type should be the caller's own, and the value is shared.
func Remember[K comparable, V any](s *Snapshot, key K, derive func(*Snapshot) V) V {
	if s.writer != nil {
		return derive(s)
	}
	known, _ := s.db.memos.Load(key)
	m, _ := known.(*memo[V])
	if m == nil || !s.db.holdsIn(m.listener, s.version) {
		watch := s.Watch()
		m = &memo[V]{derive(watch.Snapshot), &listener{reads: watch.reads}}
		s.spend(watch.Cost())
		if !s.db.listen(m.listener, s.version) {
			s.db.forget(m.listener)
		} else if old, replaced := s.db.memos.Swap(key, m); replaced {
			s.db.forget(old.(*memo[V]).listener)
		}
	}
	if s.reads != nil {
		for prefix := range m.listener.reads.prefixes {
			s.reads.add(prefix)
		}
		for id, read := range m.listener.reads.tables {
			s.reads.tables[id] = s.reads.tables[id] || read
		}
	}
	return m.value
}
