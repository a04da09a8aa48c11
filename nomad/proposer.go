package nomad

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// proposer hands a term's entries to Raft in waves: those that arrive while one
// wave is being committed make up the next. Raft alone would start a write for the
// first few, and every write costs each server an fsync and a state transaction.
// An entry that finds no wave under way goes at once.
type proposer struct {
	apply func(entry []byte, timeout time.Duration) raft.ApplyFuture
	// leading reports whether the term goes on.
	leading func() bool

	mu sync.Mutex
	// last is the newest wave, or nil.
	last *wave
}

type wave struct {
	// These two are guarded by the proposer's lock. A closed wave takes no more.
	proposals []*proposal
	closed    bool
	done      chan struct{}
}

type proposal struct {
	entry []byte
	// These are Raft's answer, once the wave is done.
	future raft.ApplyFuture
	err    error
}

// propose returns the entry's future once that has succeeded. The caller that opens a wave sees all of it through.
func (p *proposer) propose(entry []byte) (raft.ApplyFuture, error) {
	own := &proposal{entry: entry}
	p.mu.Lock()
	previous, w := p.last, p.last
	if w == nil || w.closed {
		w = &wave{done: make(chan struct{})}
	}
	p.last, w.proposals = w, append(w.proposals, own)
	p.mu.Unlock()

	if w != previous {
		p.send(w, previous)
	}
	<-w.done
	return own.future, own.err
}

func (p *proposer) send(w, previous *wave) {
	defer close(w.done)
	deadline, refusal := time.Now().Add(raftTimeout), error(nil)
	if previous != nil {
		select {
		case <-previous.done:
		case <-time.After(raftTimeout):
			refusal = raft.ErrEnqueueTimeout
		}
	}
	p.mu.Lock()
	proposals := w.proposals
	w.proposals, w.closed = nil, true
	p.mu.Unlock()
	// This server may lead again by now, but the entries were decided on what it knew before.
	if !p.leading() {
		refusal = raft.ErrNotLeader
	}
	for _, each := range proposals {
		if each.err = refusal; refusal == nil {
			each.future = p.apply(each.entry, max(time.Until(deadline), time.Millisecond))
		}
	}
	for _, each := range proposals {
		if refusal == nil {
			each.err = each.future.Error()
		}
	}
}
