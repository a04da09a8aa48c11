package quorum

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/time/rate"

	"github.com/pannier-io/pannier/nomad/internal/notify"
	"github.com/pannier-io/pannier/nomad/leader"
)

// Pace is how many rounds a verifier starts in a second at most, after a burst.
type Pace rate.Limit

const (
	// Paced is for nodes. A large cluster's heartbeats would each cost a round, so they wait a moment and share one.
	Paced Pace = 20
	// Unpaced is for callers that wait for one answer before they ask for the next.
	Unpaced = Pace(rate.Inf)

	roundsInBurst = 20
)

// Voters are the servers that have a vote.
type Voters interface {
	Voters() []raft.Server
	// TermOf asks a server, which may be this one, for its term. ok is false unless that very server answers.
	TermOf(context.Context, raft.Server) (number uint64, ok bool)
}

// Verifier asks the voters in rounds. Callers that ask while a round is out share the next one.
type Verifier struct {
	term    leader.Term
	number  uint64
	voters  Voters
	timeout time.Duration
	wanted  chan struct{}

	mu   sync.Mutex
	next *round
}

type round struct {
	done    chan struct{}
	leading bool
}

// Start returns the verifier of the term with that number. A round gives up after the timeout.
func Start(term leader.Term, number uint64, voters Voters, timeout time.Duration, pace Pace) *Verifier {
	v := &Verifier{term: term, number: number, voters: voters, timeout: timeout, wanted: make(chan struct{}, 1)}
	term.Go(func() { v.run(rate.NewLimiter(rate.Limit(pace), roundsInBurst)) })
	return v
}

// Verify returns nil only if no later leader had been elected when it was called.
func (v *Verifier) Verify(ctx context.Context) error {
	v.mu.Lock()
	if v.next == nil {
		v.next = &round{done: make(chan struct{})}
		notify.One(v.wanted)
	}
	r := v.next
	v.mu.Unlock()
	select {
	case <-r.done:
		if r.leading {
			return nil
		}
	case <-ctx.Done():
	case <-v.term.Context().Done():
	}
	return leader.ErrNotLeader
}

func (v *Verifier) run(pace *rate.Limiter) {
	for pace.Wait(v.term.Context()) == nil {
		select {
		case <-v.wanted:
		case <-v.term.Context().Done():
			return
		}
		v.mu.Lock()
		r := v.next
		v.next = nil
		v.mu.Unlock()
		r.leading = v.poll() && v.term.Current()
		close(r.done)
	}
}

func (v *Verifier) poll() bool {
	ctx, cancel := context.WithTimeout(v.term.Context(), v.timeout)
	defer cancel()
	type reply struct {
		term     uint64
		answered bool
	}
	all := v.voters.Voters()
	replies := make(chan reply, len(all))
	for _, peer := range all {
		v.term.Go(func() {
			term, ok := v.voters.TermOf(ctx, peer)
			replies <- reply{term, ok}
		})
	}
	var answers []uint64
	for range all {
		select {
		case r := <-replies:
			if r.answered {
				answers = append(answers, r.term)
			}
		case <-ctx.Done():
			return false
		}
		if Confirms(v.number, len(all), answers) {
			return true
		}
	}
	return false
}
