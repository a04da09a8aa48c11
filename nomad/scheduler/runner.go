package scheduler

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

const (
	// roundSize bounds the entries that are in flight at once.
	roundSize = 256
	// freeRetries is how many refusals in a row are put down to races, and retried at once.
	freeRetries = 3
)

// Config is what a Runner needs of its server.
type Config struct {
	// Snapshot returns the state, with every entry that Commit or Notify has told of.
	Snapshot func() *state.Snapshot
	// Commit returns once the command has been applied or refused, or leadership is lost.
	Commit func(context.Context, state.Command) error
	// Now is the clock that stamps entries.
	Now func() time.Time
	// KeepReplaced is how long the disks are kept that a drain's moves leave behind.
	KeepReplaced time.Duration
	Logger       hclog.Logger
}

// Runner plans jobs and ends drains as the state changes. Only the leader runs it.
type Runner struct {
	config Config
	signal chan struct{}

	mu      sync.Mutex
	running bool
	inbox   inbox
}

// An inbox holds what has happened since the runner last looked.
type inbox struct {
	changes  []*state.Changes
	timedOut []subject
	// replaced is true if the state may differ in any way.
	replaced bool
}

// NewRunner returns a runner that does nothing until it is run.
func NewRunner(config Config) *Runner {
	return &Runner{config: config, signal: make(chan struct{}, 1)}
}

// Notify tells of an entry that has been applied, or with nil that the state was replaced. It never blocks.
func (r *Runner) Notify(changes *state.Changes) {
	r.post(func(in *inbox) {
		if changes == nil {
			in.replaced = true
		} else {
			in.changes = append(in.changes, changes)
		}
	})
}

func (r *Runner) post(add func(*inbox)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.running {
		return
	}
	add(&r.inbox)
	select {
	case r.signal <- struct{}{}:
	default:
	}
}

// swap empties the inbox, and opens or closes it.
func (r *Runner) swap(running bool) inbox {
	r.mu.Lock()
	defer r.mu.Unlock()
	in := r.inbox
	r.inbox, r.running = inbox{}, running
	return in
}

// Run works until the context ends. It may be called again after that, for another term.
//
// No wake-up is lost: a pass reads a snapshot taken after the inbox was emptied,
// and says what it waits for before the inbox is read again.
func (r *Runner) Run(ctx context.Context) {
	t := &term{Runner: r, workQueue: newWorkQueue(), timers: map[subject]*time.Timer{}, failures: map[subject]*structs.Failure{}}
	defer t.close()
	r.swap(true)
	r.Notify(nil)
	for ctx.Err() == nil {
		in := r.swap(true)
		snap := r.config.Snapshot()
		t.read(snap, in)
		if subjects := t.next(snap); len(subjects) > 0 {
			t.runRound(ctx, snap, subjects)
			continue
		}
		select {
		case <-r.signal:
		case <-ctx.Done():
		}
	}
}

// A term is what one Run remembers. It only saves work: all of it follows from the state.
type term struct {
	*Runner
	*workQueue
	// backlog holds the jobs that a new leader has yet to look at. They never hold up one that is due.
	backlog  []subject
	timers   map[subject]*time.Timer
	failures map[subject]*structs.Failure
}

func (t *term) close() {
	t.swap(false)
	for _, timer := range t.timers {
		timer.Stop()
	}
}

func (t *term) read(snap *state.Snapshot, in inbox) {
	for _, changes := range in.changes {
		t.note(snap, changes)
	}
	for _, s := range in.timedOut {
		t.due[s] = true
	}
	if !in.replaced {
		return
	}
	for eval := range snap.AllOpenEvals() {
		t.due[subject{job: eval.JobKey()}] = true
	}
	for node := range snap.DrainingNodes() {
		t.noteNode(snap, state.Change[structs.Node]{After: node})
	}
	t.backlog = nil
	for job := range snap.Jobs(state.Page{}) {
		t.backlog = append(t.backlog, subject{job: job.Key()})
	}
}

// next takes the subjects of the next round off the queue: the most important jobs first, then the oldest.
func (t *term) next(snap *state.Snapshot) []subject {
	for len(t.due) < roundSize && len(t.backlog) > 0 {
		t.due[t.backlog[0]], t.backlog = true, t.backlog[1:]
	}
	jobs := make(map[subject]*workload.Job, len(t.due))
	for s := range t.due {
		if jobs[s] = snap.Job(s.job); jobs[s] == nil {
			jobs[s] = &workload.Job{}
		}
	}
	subjects := slices.SortedFunc(maps.Keys(jobs), func(a, b subject) int {
		return cmp.Or(cmp.Compare(jobs[b].Priority, jobs[a].Priority), cmp.Compare(jobs[a].CreateIndex, jobs[b].CreateIndex))
	})
	clear(t.due)
	return subjects
}

// runRound plans the subjects, and commits their entries side by side so that Raft can write them together.
func (t *term) runRound(ctx context.Context, snap *state.Snapshot, subjects []subject) {
	var seed [32]byte
	rand.Read(seed[:])
	r := newRound(snap, t.config.Now(), seed)
	failures := make([]error, len(subjects))
	var commits sync.WaitGroup
	entries := 0
	for i, s := range subjects {
		if entries == roundSize {
			t.due[s] = true
			continue
		}
		cmd, out, err := r.pass(s, t.config.KeepReplaced)
		t.await(s, out.topics)
		t.setTimer(s, out.wake)
		if failures[i] = err; cmd != nil {
			entries++
			commits.Go(func() { failures[i] = t.config.Commit(ctx, cmd) })
		}
	}
	commits.Wait()
	if ctx.Err() == nil {
		t.settle(subjects, failures)
	}
}

// settle sees to it that what was refused is planned again.
func (t *term) settle(subjects []subject, failures []error) {
	refused := cmp.Or(failures...) != nil
	for i, s := range subjects {
		if failures[i] == nil {
			delete(t.failures, s)
			// It may have made way for a plan that came to nothing.
			if refused && len(t.topics[s]) > 0 {
				t.due[s] = true
			}
			continue
		}
		failure := structs.Failed(t.failures[s], failures[i], t.config.Now(), 0)
		t.failures[s] = failure
		if failure.Err.Class == errs.Stale && failure.Attempts <= freeRetries {
			t.due[s] = true
			continue
		}
		t.config.Logger.Warn("a plan was not applied", "job", s.job, "node", s.drain, "error", failures[i], "next_try", failure.NextTry)
		t.setTimer(s, failure.NextTry)
	}
}

func (t *term) setTimer(s subject, at time.Time) {
	if timer := t.timers[s]; timer != nil {
		timer.Stop()
		delete(t.timers, s)
	}
	if !at.IsZero() {
		t.timers[s] = time.AfterFunc(at.Sub(t.config.Now()), func() {
			t.post(func(in *inbox) { in.timedOut = append(in.timedOut, s) })
		})
	}
}

// pass returns the subject's next entry, or nil.
func (r *round) pass(s subject, keepReplaced time.Duration) (cmd state.Command, out outcome, err error) {
	defer func() {
		// A job that crashed this leader would crash each one after it.
		if p := recover(); p != nil {
			cmd, err = nil, errs.Errorf(errs.Internal, "the planner failed: %v", p)
		}
	}()
	if s.drain == "" {
		if out = r.planJob(s.job); out.plan != nil {
			cmd = out.plan
		}
		return cmd, out, nil
	}
	switch node := r.snap.Node(s.drain); {
	case node == nil || node.Drain == nil:
	case drained(r.snap, node):
		cmd = &state.FinishDrain{Node: node.ID, NodeIndex: node.ModifyIndex}
	default:
		out.await(topic{node: node.ID})
		if move := r.newDiskDrain(node, &out).next(keepReplaced); move != nil {
			cmd = move
		}
		for _, job := range jobsWithDataToMove(r.snap, node) {
			out.await(topic{job: job})
		}
	}
	return cmd, out, nil
}
