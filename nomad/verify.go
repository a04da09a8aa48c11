package nomad

import (
	"context"
	"sync"

	"github.com/hashicorp/raft"
	"golang.org/x/time/rate"

	"github.com/pannier-io/pannier/internal/wire"
)

// A large cluster's heartbeats would each cost a round. Past a burst, they wait a moment and share one.
const (
	roundsPerSecond = 50
	roundsInBurst   = 20
)

// verifier proves that no later leader had been elected when a caller asked.
// Callers that ask while a round is out share the next one.
//
// Raft's own check will not do for leases: it counts servers that have no vote,
// and answers to heartbeats that were sent before the question.
type verifier struct {
	term   *term
	wanted chan struct{}

	mu   sync.Mutex
	next *round
}

type round struct {
	done    chan struct{}
	leading bool
}

func newVerifier(t *term) *verifier { return &verifier{term: t, wanted: make(chan struct{}, 1)} }

func (v *verifier) verify(ctx context.Context) error {
	v.mu.Lock()
	if v.next == nil {
		v.next = &round{done: make(chan struct{})}
		nudge(v.wanted)
	}
	r := v.next
	v.mu.Unlock()
	select {
	case <-r.done:
		if r.leading {
			return nil
		}
	case <-ctx.Done():
	case <-v.term.ctx.Done():
	}
	return errNotLeader
}

func (v *verifier) run() {
	for pace := rate.NewLimiter(roundsPerSecond, roundsInBurst); pace.Wait(v.term.ctx) == nil; {
		select {
		case <-v.wanted:
		case <-v.term.ctx.Done():
			return
		}
		v.mu.Lock()
		r := v.next
		v.next = nil
		v.mu.Unlock()
		r.leading = v.poll() && v.term.current()
		close(r.done)
	}
}

// poll reports whether most voters are in no later term. Any later leader has one of their votes.
func (v *verifier) poll() bool {
	s := v.term.server
	ctx, cancel := context.WithTimeout(v.term.ctx, 2*s.config.ElectionTimeout)
	defer cancel()
	all := voters(s.peers())
	answers := make(chan bool, len(all))
	for _, peer := range all {
		v.term.spawn(func() { answers <- peer.ID == s.store.ID || v.ask(ctx, peer) })
	}
	agreed := 0
	for range all {
		select {
		case agrees := <-answers:
			if agrees {
				agreed++
			}
		case <-ctx.Done():
			return false
		}
		if agreed > len(all)/2 {
			return true
		}
	}
	return false
}

func (v *verifier) ask(ctx context.Context, peer raft.Server) bool {
	number, ok := v.term.server.termOf(ctx, peer)
	return ok && number <= v.term.number
}

// termOf asks a peer for its term. ok is false unless that very server answers.
func (s *Server) termOf(ctx context.Context, peer raft.Server) (number uint64, ok bool) {
	reply, err := wire.Term.Call(ctx, s.links.to(s.members.addressOf(peer)), &wire.Empty{})
	if err != nil || reply.ID != string(peer.ID) {
		return 0, false
	}
	return reply.Term, true
}
