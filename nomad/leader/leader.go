// Package leader is the server as a subject, such as jobs or volumes, sees it: a state to read and
// commit to, and the terms in which this server leads. Calls to and from nodes are in package routing.
package leader

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs/errs"
)

var (
	// ErrNotLeader means that nothing was done, as this server does not lead.
	ErrNotLeader = errs.Errorf(errs.Unavailable, "the leader is changing; nothing was done, so try again")
	// ErrChanged is the cause with which a term's context ends.
	ErrChanged = errs.Errorf(errs.Uncertain, "the leader changed")
)

// Cluster is the replicated state, as one server sees it.
type Cluster interface {
	// Snapshot includes every entry for which Commit has returned. A follower's may lag.
	Snapshot() *state.Snapshot
	// Commit returns once the command is on a quorum's disks and applied here. The command's own refusal is
	// returned as it is. errs.Unavailable means that nothing was written, and errs.Uncertain that it may have been.
	// The command's Secrets and MountFlags are given in the clear, and are stored sealed: see package keyring.
	Commit(context.Context, state.Command) (*state.Changes, error)
	// Subscribe has notify told of each entry that this server applies, in order, until cancel is called. The state may be
	// some entries further by then. notify must not block. It is given nil when a snapshot has replaced the state.
	Subscribe(notify func(*state.Changes)) (cancel func())
	// Now is the clock that stamps entries. Within a term it never jumps.
	Now() time.Time
	// WhileLeading returns a context that also ends with the present term, at once if there is none.
	WhileLeading(context.Context) (context.Context, context.CancelFunc)
}

// Term is one unbroken spell as leader. Its Commit fails once it is over, even if this server leads again.
type Term interface {
	Cluster
	// Context ends with the term.
	Context() context.Context
	// Start is no earlier than the election, by the clock of Now.
	Start() time.Time
	// Current reports whether the term goes on, as far as this server knows.
	Current() bool
	// Verify proves that no later leader had been elected when it was called.
	Verify(context.Context) error
	// Go runs f, which must return once Context has ended. The next term waits for that.
	Go(f func())
	// Do runs f now and makes the next term wait for it, or fails if this one is over.
	Do(f func() error) error
	// Defer has f run once all of the term's work has ended. Only Lead may call it.
	Defer(f func())
}

// Subject is a part of the server that has work to do, or memory to keep, while it leads.
type Subject interface {
	// Lead is called before the term serves any request, and must not block.
	Lead(Term)
}

// Remote is another server that this one takes for the leader.
type Remote struct {
	Address string
	// Since is when that belief began.
	Since time.Time
	// Context ends with that belief. A dead leader sends no reset, so nothing else ends a call to it.
	Context context.Context
}

// Finder waits a few seconds at most for a leader.
type Finder interface {
	// WithLeader calls here if this server leads, or there if another does. If there
	// fails with errs.Unavailable, it tries again with the next leader.
	WithLeader(ctx context.Context, here func(Term) error, there func(Remote) error) error
}

type requestKey struct{}

// ForRequest marks the context of a caller from outside the cluster. Commit tries such a caller's
// command on the present state first, so that a refusal writes nothing. The leader's own work saves that cost.
func ForRequest(ctx context.Context) context.Context {
	return context.WithValue(ctx, requestKey{}, new(atomic.Bool))
}

// IsRequest reports whether the context comes from ForRequest.
func IsRequest(ctx context.Context) bool { return ctx.Value(requestKey{}) != nil }

// NoteProposal records that a command of the context's request, if it has one, is handed to Raft.
func NoteProposal(ctx context.Context) {
	if proposed, ok := ctx.Value(requestKey{}).(*atomic.Bool); ok {
		proposed.Store(true)
	}
}

// HasProposed reports whether a command of the request has been handed to Raft. If Commit
// then returned the command's own result, that proves as much as Term.Verify does.
func HasProposed(ctx context.Context) bool {
	proposed, ok := ctx.Value(requestKey{}).(*atomic.Bool)
	return ok && proposed.Load()
}

// Index passes on the outcome of a Commit to a caller that needs only the entry's index.
func Index(changes *state.Changes, err error) (uint64, error) {
	if err != nil {
		return 0, err
	}
	return changes.Index, nil
}

// Await returns once something that was read has changed, or at the time unless that is zero.
func Await(ctx context.Context, watch *state.Watch, now, until time.Time) {
	if !until.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, until.Sub(now))
		defer cancel()
	}
	_ = watch.Wait(ctx) // the caller looks again either way
}
