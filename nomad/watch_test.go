package nomad_test

import (
	"bytes"
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shoenig/test"
	"github.com/shoenig/test/must"

	"github.com/pannier-io/pannier/internal/wire"
	"github.com/pannier-io/pannier/nomad"
	"github.com/pannier-io/pannier/nomad/nomadtest"
	"github.com/pannier-io/pannier/nomad/watches"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
	"github.com/pannier-io/pannier/structs/workload"
)

// notes are the descriptions of namespaces. An allocation needs the one that is named as its job is.
const notes wire.WatchKind[string] = "note"

// watcher is a node that runs the job "mine".
type watcher struct {
	*bareNode
	t     *testing.T
	alloc *workload.Allocation
	// reads counts the times that any server has read a note.
	reads atomic.Int64
	mine  *wire.Watcher[string]
}

func newWatcher(t *testing.T, through *nomad.Server, servers ...*nomad.Server) *watcher {
	w := &watcher{t: t, bareNode: dialAs(t, through, wire.Identity{Node: "n", Secret: "s"}, nil)}
	for _, s := range servers {
		watches.Serve(s.Watches, notes, watches.Source[string]{
			Read: func(snap *state.Snapshot, key wire.WatchKey) (*string, uint64, error) {
				defer w.reads.Add(1)
				if row := snap.Namespace(key.Name); row != nil {
					return &row.Description, row.ModifyIndex, nil
				}
				return nil, 0, nil
			},
		})
	}
	must.NoError(t, errorOf(wire.Register.Call(t.Context(), w.link, &wire.RegisterRequest{Identity: w.Identity, Info: idleNode().Info})))
	w.alloc = placeJob(t, nomadtest.Leader(t, servers...), plainJob("mine", 1))
	w.mine = notes.Watch(w.link, w.Identity, wire.WatchKey{Name: "mine", Alloc: w.alloc.ID})
	return w
}

func note(name, text string) state.Command {
	return &state.PutNamespace{Namespace: structs.Namespace{Name: name, Description: text}}
}

func (w *watcher) next(ctx context.Context) (text string, err error) {
	value, err := w.mine.Next(ctx)
	if value == nil {
		return "none", err
	}
	return *value, err
}

// across makes a change while the node waits, and returns what the node then hears.
func (w *watcher) across(change func()) (text string, err error) {
	ctx, cancel := context.WithCancel(w.t.Context())
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer cancel()
	before := w.reads.Load()
	waiting.Go(func() { text, err = w.next(ctx) })
	w.awaitRead(before)
	change()
	waiting.Wait()
	return text, err
}

func (w *watcher) awaitRead(after int64) {
	nomadtest.Await(w.t, "the leader to read the key", func() bool { return w.reads.Load() > after })
}

func (w *watcher) mustHear(want string, change func()) {
	w.t.Helper()
	text, err := w.across(change)
	must.NoError(w.t, err)
	must.Eq(w.t, want, text)
}

func TestAWatchThroughAFollowerWakesForItsKeyAndOutlastsTheLeader(t *testing.T) {
	t.Parallel()
	servers := nomadtest.Cluster(t, 3, unhurried)
	leader := nomadtest.Leader(t, servers...)
	rest := without(servers, leader)
	w := newWatcher(t, rest[0], servers...)
	w.mustHear("none", func() {})
	w.mustHear("first", func() { commitAll(t, leader, note("other", "x"), note("mine", "first")) })

	before := w.reads.Load()
	w.mustHear("second", func() {
		commitAll(t, leader, note("other", "y"), note("another", "z"))
		placeJob(t, leader, plainJob("other", 1))
		commitAll(t, leader, note("mine", "second"))
	})
	must.Eq(t, 2, w.reads.Load()-before)

	w.mustHear("third", func() {
		before := w.reads.Load()
		must.NoError(t, leader.Shutdown())
		leader = nomadtest.Leader(t, rest...)
		w.awaitRead(before)
		commitAll(t, leader, note("mine", "third"))
	})
	w.mustHear("none", func() { must.NoError(t, errorOf(leader.Namespaces.Delete(t.Context(), "mine"))) })
}

func TestAWatchOutlastsItsConnection(t *testing.T) {
	t.Parallel()
	s := nomadtest.Server(t)
	w := newWatcher(t, s, s)
	w.mustHear("none", func() {})
	w.mustHear("missed", func() {
		session, err := w.link.Session(t.Context())
		must.NoError(t, err)
		session.Close()
		commitAll(t, s, note("mine", "missed"))
	})
}

func TestAWatchHearsOfARestore(t *testing.T) {
	t.Parallel()
	s := nomadtest.Server(t)
	w := newWatcher(t, s, s)
	commitAll(t, s, note("mine", "old"))
	backup, err := s.SaveBackup(t.Context())
	must.NoError(t, err)
	restore := func() { must.NoError(t, s.RestoreBackup(t.Context(), bytes.NewReader(backup.Data))) }
	commitAll(t, s, note("mine", "new"))
	w.mustHear("new", func() {})
	w.mustHear("old", restore)

	// The same index may stand for another value in another backup.
	before := *w.mine.Last
	w.mustHear("old", restore)
	must.Eq(t, before.Index, w.mine.Last.Index)
}

func TestANodeWatchesOnlyForItsOwnAllocations(t *testing.T) {
	t.Parallel()
	s := nomadtest.Server(t)
	w := newWatcher(t, s, s)
	commitAll(t, s, note("mine", "a"))
	refusal := func(kind wire.WatchKind[string], as wire.Identity, alloc structs.AllocID) error {
		return errorOf(kind.Watch(w.link, as, wire.WatchKey{Name: "mine", Alloc: alloc}).Next(t.Context()))
	}
	mustFailWith(t, errs.Denied, refusal(notes, w.Identity, ""))
	mustFailWith(t, errs.Denied, refusal(notes, w.Identity, "missing"))
	mustFailWith(t, errs.Denied, refusal(notes, registerBare(t, s, "other", nil).Identity, w.alloc.ID))
	mustFailWith(t, errs.Denied, refusal(notes, wire.Identity{Node: w.Node, Secret: "wrong"}, w.alloc.ID))
	mustFailWith(t, errs.Invalid, refusal("unknown", w.Identity, w.alloc.ID))

	w.mustHear("a", func() {})
	_, err := w.across(func() {
		must.NoError(t, errorOf(s.Jobs.Stop(t.Context(), w.alloc.JobKey(), false)))
		ended := []workload.AllocUpdate{{ID: w.alloc.ID, Status: workload.AllocComplete}}
		commitAll(t, s, &state.Report{Node: w.Node, Allocs: ended}, note("mine", "later"))
	})
	mustFailWith(t, errs.Denied, err)
}

func TestWatchesLeaveRoomForHeartbeats(t *testing.T) {
	t.Parallel()
	s := nomadtest.Server(t)
	w := newWatcher(t, s, s)
	w.mustHear("none", func() {})
	var waiting sync.WaitGroup
	t.Cleanup(waiting.Wait)
	const most = 2048
	for range most {
		another := *w.mine
		waiting.Go(func() { _, _ = another.Next(t.Context()) })
	}
	w.awaitRead(most)
	mustFailWith(t, errs.Limit, errorOf(w.mine.Next(t.Context())))
	must.NoError(t, errorOf(w.beat(t.Context())))
}

func TestALeaderWithoutAQuorumAnswersNoWatch(t *testing.T) {
	t.Parallel()
	servers := nomadtest.Cluster(t, 3, slowToNotice)
	leader := nomadtest.Leader(t, servers...)
	w := newWatcher(t, leader, servers...)
	for _, follower := range without(servers, leader) {
		must.NoError(t, follower.Crash())
	}
	// All ask at once, before the leader notices.
	var asking sync.WaitGroup
	defer asking.Wait()
	for what, request := range map[string]*wire.WatchRequest{
		"a value":        {Identity: w.Identity, Kind: string(notes), Key: wire.WatchKey{Name: "mine"}},
		"a needless key": {Identity: w.Identity, Kind: string(notes), Key: wire.WatchKey{Name: "theirs"}},
		"another secret": {Identity: wire.Identity{Node: w.Node, Secret: "new"}, Kind: string(notes), Key: wire.WatchKey{Name: "mine"}},
		"a new kind":     {Identity: w.Identity, Kind: "new"},
	} {
		asking.Go(func() {
			reply, err := wire.Watch.Call(t.Context(), w.link, request)
			test.NoError(t, err, test.Sprint(what))
			test.Eq(t, &wire.WatchReply{}, reply, test.Sprint(what))
		})
	}
}
