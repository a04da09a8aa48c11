package eventapi

import (
	"slices"
	"sync"

	"github.com/pannier-io/pannier/state"
)

// maxBacklog is by how many Raft entries a stream may fall behind before it is cut off.
const maxBacklog = 4096

// A Feed hands applied entries to event streams, and keeps the last few for those that resume.
type Feed struct {
	keep int

	mu      sync.Mutex
	recent  []*state.Changes
	readers map[chan *state.Changes]struct{}
}

func NewFeed(keep int) *Feed {
	return &Feed{keep: keep, readers: map[chan *state.Changes]struct{}{}}
}

// Publish never blocks. nil means that the state was replaced, which no event can describe.
func (f *Feed) Publish(changes *state.Changes) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if changes == nil {
		f.recent = nil
	} else if f.recent = append(f.recent, changes); len(f.recent) > f.keep {
		f.recent[0], f.recent = nil, f.recent[1:]
	}
	for reader := range f.readers {
		if changes == nil || len(reader) == cap(reader) {
			close(reader)
			delete(f.readers, reader)
			continue
		}
		reader <- changes
	}
}

// subscribe returns the kept entries from the index on, none for zero, and a
// channel of the later ones. That is closed rather than leave a gap.
func (f *Feed) subscribe(from uint64) (past []*state.Changes, later <-chan *state.Changes, cancel func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if from > 0 {
		past = slices.Clone(f.recent)
	}
	reader := make(chan *state.Changes, maxBacklog)
	f.readers[reader] = struct{}{}
	return past, reader, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		delete(f.readers, reader)
	}
}
