package nomad

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/raft"
	"github.com/shoenig/test"
	"github.com/shoenig/test/must"
)

// slowRaft answers an entry when the test says so.
type slowRaft struct {
	proposer
	deposed atomic.Bool
	given   chan *slowFuture
	callers sync.WaitGroup
}

type slowFuture struct {
	raft.ApplyFuture
	entry  string
	answer chan error
}

func (f *slowFuture) Error() error { return <-f.answer }

func newSlowRaft() *slowRaft {
	r := &slowRaft{given: make(chan *slowFuture, 8)}
	r.leading = func() bool { return !r.deposed.Load() }
	r.apply = func(entry []byte, _ time.Duration) raft.ApplyFuture {
		f := &slowFuture{entry: string(entry), answer: make(chan error, 1)}
		r.given <- f
		return f
	}
	return r
}

// start proposes the entry, and returns when its caller waits.
func (r *slowRaft) start(t *testing.T, entry string, want error) {
	r.callers.Go(func() {
		future, err := r.propose([]byte(entry))
		if test.ErrorIs(t, err, want); err == nil {
			test.Eq(t, entry, future.(*slowFuture).entry)
		}
	})
	synctest.Wait()
}

func TestEntriesThatArriveDuringACommitGoTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newSlowRaft()
		r.start(t, "first", nil)
		r.start(t, "second", raft.ErrLeadershipLost)
		r.start(t, "third", nil)
		must.Eq(t, 1, len(r.given))
		(<-r.given).answer <- nil
		synctest.Wait()
		must.Eq(t, 2, len(r.given))
		(<-r.given).answer <- raft.ErrLeadershipLost
		(<-r.given).answer <- nil
		r.callers.Wait()
	})
}

func TestABatchThatOutlivesItsTermIsNotProposed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newSlowRaft()
		r.start(t, "first", nil)
		r.start(t, "late", raft.ErrNotLeader)
		r.deposed.Store(true)
		(<-r.given).answer <- nil
		r.callers.Wait()
		must.Eq(t, 0, len(r.given))
	})
}

func TestABatchBehindAStalledOneIsRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newSlowRaft()
		r.start(t, "stalled", nil)
		_, err := r.propose([]byte("behind"))
		must.ErrorIs(t, err, raft.ErrEnqueueTimeout)
		must.Eq(t, 1, len(r.given))
		(<-r.given).answer <- nil
		r.callers.Wait()
	})
}
