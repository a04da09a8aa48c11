package nomad

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// proposer hands a term's entries to Raft in batches: those that arrive while one
// batch is being committed make up the next. Raft alone would start a write for the
// first few, and every write costs each server an fsync and a state transaction.
// An entry that finds no batch under way goes at once.
// Without this there are a seventh fewer claim transitions a second: see docs/performance.md.
type proposer struct {
	apply func(entry []byte, timeout time.Duration) raft.ApplyFuture
	// leading reports whether the term goes on.
	leading func() bool

	mu sync.Mutex
	// last is the newest batch, or nil.
	last *batch
}

type batch struct {
	// These two are guarded by the proposer's lock. A closed batch takes no more.
	proposals []*proposal
	closed    bool
	done      chan struct{}
}

type proposal struct {
	entry []byte
	// These are Raft's answer, once the batch is done.
	future raft.ApplyFuture
	err    error
}

// propose returns the entry's future once that has succeeded. The caller that opens a batch sees all of it through.
func (p *proposer) propose(entry []byte) (raft.ApplyFuture, error) {
	own := &proposal{entry: entry}
	p.mu.Lock()
	previous, b := p.last, p.last
	if b == nil || b.closed {
		b = &batch{done: make(chan struct{})}
	}
	p.last, b.proposals = b, append(b.proposals, own)
	p.mu.Unlock()

	if b != previous {
		p.send(b, previous)
	}
	<-b.done
	return own.future, own.err
}

func (p *proposer) send(b, previous *batch) {
	defer close(b.done)
	deadline, refusal := time.Now().Add(raftTimeout), error(nil)
	if previous != nil {
		select {
		case <-previous.done:
		case <-time.After(raftTimeout):
			refusal = raft.ErrEnqueueTimeout
		}
	}
	p.mu.Lock()
	proposals := b.proposals
	b.proposals, b.closed = nil, true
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
