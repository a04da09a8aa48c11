package volumewatcher

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/pannier-io/pannier/nomad/quorum"
	"github.com/pannier-io/pannier/nomad/scheduler"
	"github.com/pannier-io/pannier/state"
	"github.com/pannier-io/pannier/structs"
	"github.com/pannier-io/pannier/structs/errs"
)

// leader is one term of one server: the Cluster and the runtime of a real Watcher.
type leader struct {
	w       *world
	watcher *Watcher
	cancel  context.CancelFunc
	term    uint64
	// hearsMajority is true for a deposed leader whose questions still reach the voters that have moved on.
	hearsMajority bool
	// frozen is the last state that a deposed leader saw. It works on for a while, not knowing.
	frozen   *state.Snapshot
	proposed []*proposal
	heard    map[structs.NodeID]time.Time
	since    time.Time
	// chosenAt is the length of the log when it last chose witnesses. It asks about a node no sooner than busyUntil.
	chosenAt  int
	busyUntil map[structs.NodeID]time.Time
	// hangUps end the open calls to a node.
	hangUps map[structs.NodeID][]func()
}

type proposal struct {
	entry   []byte
	done    bool
	changes *state.Changes
	err     error
}

func (w *world) elect() {
	ctx, cancel := context.WithCancel(context.Background())
	l := &leader{w: w, cancel: cancel, term: uint64(len(w.leaders)), heard: map[structs.NodeID]time.Time{}, since: w.now}
	l.busyUntil, l.hangUps = map[structs.NodeID]time.Time{}, map[structs.NodeID][]func(){}
	l.watcher = New(l, w.settings, hclog.NewNullLogger(), nil)
	l.watcher.runtime = l
	w.leader, w.leaders = l, append(w.leaders, l)
	w.note("a leader is elected")
	if l.watcher.begin(ctx); w.takesBackups {
		l.leadBackups(ctx)
	}
	w.replan()
	l.timeNodes()
}

// depose ends the leader's term. What it had proposed may or may not be in the log.
func (w *world) depose(election time.Duration) {
	l := w.leader
	if l == nil {
		return
	}
	w.note("the leader is deposed")
	for _, p := range slices.Clone(l.proposed) {
		if w.chance(0.5) {
			l.decide(p)
		}
	}
	w.leader, l.frozen = nil, w.store.Snapshot()
	w.after(w.within(election+2*time.Second), l.cancel)
	w.after(election, w.elect)
}

// confirmed is the leader's check before it acknowledges a heartbeat. Once it is deposed a majority has a later term,
// and may be out of its reach. The rest still follow it.
func (l *leader) confirmed() bool {
	w := l.w
	if w.leader == l {
		return quorum.Confirms(l.term, w.voters, slices.Repeat([]uint64{l.term}, w.voters/2+1))
	}
	w.reach(staleLeaderAsked)
	answers := slices.Repeat([]uint64{l.term}, w.voters-(w.voters/2+1))
	if l.hearsMajority {
		answers = append(answers, slices.Repeat([]uint64{l.term + 1}, w.voters/2+1)...)
	}
	return quorum.Confirms(l.term, w.voters, answers)
}

// isolateLeader cuts the leader and a node off from the rest, who elect another. Neither of the two knows.
func (w *world) isolateLeader(n *node, lasts time.Duration) {
	if l := w.leader; l != nil {
		w.depose(w.within(time.Second))
		w.cutOff(n, lasts)
		n.staleLeader, l.hearsMajority = l, w.chance(0.5)
		w.after(lasts, func() { n.staleLeader = nil })
	}
}

// restoreFromSnapshot replaces the state, between two terms, as on a server that was sent a Raft snapshot.
func (w *world) restoreFromSnapshot() {
	restored := state.NewStore()
	if err := restored.Restore(bytes.NewReader(w.persist(w.store))); err != nil {
		w.fail("restore: %v", err)
	}
	w.store, w.restored = restored, true
}

func (w *world) persist(store *state.Store) []byte {
	var out bytes.Buffer
	if err := store.Snapshot().Persist(&out); err != nil {
		w.fail("persist: %v", err)
	}
	return out.Bytes()
}

func (w *world) encode(cmd state.Command) []byte {
	entry, err := state.Encode(w.store.Snapshot().Format(), w.now, cmd)
	if err != nil {
		w.fail("encode: %v", err)
	}
	return entry
}

func (w *world) decode(index int, entry []byte) state.Entry {
	at, cmd, err := state.Decode(entry)
	if err != nil {
		w.fail("decode: %v", err)
	}
	return state.Entry{Index: uint64(index), At: at, Command: cmd}
}

// append adds an entry to the log, and tells everyone who follows it.
func (w *world) append(entry []byte) (*state.Changes, error) {
	w.log = append(w.log, entry)
	decoded := w.decode(len(w.log), entry)
	cmd := decoded.Command
	changes, err := w.store.Apply(decoded.Index, decoded.At, cmd)
	if errs.ClassOf(err) == errs.Internal {
		w.fail("%v", err)
	}
	if err != nil {
		w.note("%d %T is refused: %v", len(w.log), cmd, err)
		return nil, err
	}
	w.note("%d %T %s", len(w.log), cmd, describe(changes))
	w.touched = true
	w.checkChanges(cmd, changes)
	w.cleanUpAfter(cmd, changes)
	w.noteRequest(cmd)
	w.checkSwap(changes)
	w.checkBackups(cmd, changes)
	w.checkFolders(cmd, changes)
	w.reachBy(cmd, changes)
	w.leader.watcher.Notify(changes)
	w.replan()
	for _, n := range w.nodes {
		n.sync()
	}
	return changes, nil
}

func describe(c *state.Changes) (text string) {
	for _, e := range c.Events {
		text += fmt.Sprintf("[%s %s %s %s %s]", e.Volume.ID, e.Event.Kind, e.Event.Node, e.Event.Alloc.Short(), e.Event.Detail)
	}
	return text
}

// commit is a request from outside the watcher.
func (w *world) commit(cmd state.Command) error {
	if w.leader == nil {
		return errs.Errorf(errs.Unavailable, "no leader")
	}
	_, err := w.append(w.encode(cmd))
	return err
}

// replan has the real planner look at every job. Its plans take a while to commit, so some are stale by then.
func (w *world) replan() {
	if w.planning {
		return
	}
	w.planning = true
	w.after(20*time.Millisecond+w.lag(), func() {
		if w.planning = false; w.planDrains() {
			return
		}
		for _, job := range slices.Concat(w.jobs, w.copierJobs()) {
			var seed [32]byte
			copy(seed[:], fmt.Sprint(w.rng.Uint64()))
			plan, wake := scheduler.Plan(w.store.Snapshot(), job, w.now, seed)
			if plan != nil {
				w.commitPlanned(plan)
				return
			}
			if !wake.IsZero() {
				w.after(wake.Sub(w.now), w.replan)
			}
		}
	})
}

func (w *world) commitPlanned(cmd state.Command) {
	w.planning = true
	w.after(w.lag(), func() {
		_ = w.commit(cmd) // a refusal is answered by the next plan
		w.planning = false
		w.replan()
	})
}

// timeNodes marks down the nodes that have been silent too long.
func (l *leader) timeNodes() {
	w := l.w
	if w.leader != l {
		return
	}
	for n := range w.store.Snapshot().Nodes(state.Page{}) {
		heard, limit := l.heardFrom(n), downAfter
		if n.Witnessed() && l.heard[n.ID].IsZero() {
			limit = failoverAfter
		}
		if n.Status == structs.NodeReady && w.now.Sub(heard) > limit && (!n.Away() || w.now.After(n.Absence.End(l.since))) {
			l.markDown(n.ID, heard)
		}
		if w.witnesses {
			l.inquire(w.store.Snapshot().Node(n.ID))
		}
	}
	if w.witnesses {
		l.chooseWitnesses()
	}
	w.after(time.Second, l.timeNodes)
}

func (l *leader) markDown(id structs.NodeID, heard time.Time) {
	_ = l.w.commit(&state.MarkNodeDown{Node: id, LastHeard: heard}) // it may have been purged
	for _, hangUp := range l.hangUps[id] {
		hangUp()
	}
	delete(l.hangUps, id)
}

func (l *leader) Now() time.Time { return l.w.now }

func (l *leader) Snapshot() *state.Snapshot {
	if l.frozen != nil {
		return l.frozen
	}
	return l.w.store.Snapshot()
}

func (l *leader) Commit(ctx context.Context, cmd state.Command) (*state.Changes, error) {
	w := l.w
	if w.refuse != nil && w.refuse(cmd) {
		return nil, errs.Errorf(errs.Unavailable, "no quorum")
	}
	if stall := w.raceWorker(cmd); stall > 0 {
		l.sleep(ctx, w.now.Add(stall), nil)
	}
	p := &proposal{entry: w.encode(cmd)}
	l.proposed = append(l.proposed, p)
	answered := false
	w.after(w.lag(), func() {
		if w.leader == l {
			l.decide(p)
		}
		w.after(w.lag(), func() { answered = p.done })
	})
	w.block(func() bool { return answered || ctx.Err() != nil })
	if !answered {
		return nil, errs.Errorf(errs.Uncertain, "the leader changed")
	}
	return p.changes, p.err
}

func (l *leader) decide(p *proposal) {
	l.proposed = slices.DeleteFunc(l.proposed, func(other *proposal) bool { return other == p })
	p.changes, p.err = l.w.append(p.entry)
	p.done = true
}

func (l *leader) CallController(ctx context.Context, id structs.NodeID, call *structs.ControllerCall) (*structs.ControllerResult, error) {
	return l.callNode(ctx, id, call.Timeout, func(n *node, reply func(*structs.ControllerResult, error)) { n.serve(call, reply) })
}

func (l *leader) ExpandOnNode(ctx context.Context, id structs.NodeID, call *structs.NodeExpandCall) error {
	_, err := l.callNode(ctx, id, call.Timeout, func(n *node, reply func(*structs.ControllerResult, error)) { n.expand(call, reply) })
	return err
}

// callNode is an RPC whose request or reply can be late or lost.
func (l *leader) callNode(ctx context.Context, id structs.NodeID, timeout time.Duration, serve func(*node, func(*structs.ControllerResult, error))) (result *structs.ControllerResult, err error) {
	w, n, ended := l.w, l.w.agentOf(id), false
	end := func(r *structs.ControllerResult, e error) {
		if !ended {
			result, err, ended = r, e, true
		}
	}
	if n == nil || !n.reachable() && !w.chance(w.faultRate) {
		return nil, errs.Errorf(errs.Unavailable, "node %s has no session", id)
	}
	delay := w.lag()
	if w.chance(w.faultRate) {
		delay = w.within(2 * time.Second)
	}
	w.after(delay, func() {
		if n.reachable() {
			serve(n, func(r *structs.ControllerResult, e error) {
				if n.reachable() && !w.chance(w.faultRate/4) {
					w.after(w.lag(), func() { end(r, e) })
				}
			})
		}
	})
	giveUp := func() { end(nil, errs.Errorf(errs.Uncertain, "no answer")) }
	if w.after(timeout+answerGrace, giveUp); w.witnesses {
		l.hangUps[id] = append(l.hangUps[id], giveUp)
	}
	w.block(func() bool { return ended || ctx.Err() != nil })
	end(nil, errs.Errorf(errs.Uncertain, "the leader changed"))
	return result, err
}

func (l *leader) spawn(_ *sync.WaitGroup, f func()) { l.w.spawn(f) }
func (l *leader) jitter() float64                   { return l.w.rng.Float64() }

func (l *leader) sleep(ctx context.Context, until time.Time, changed <-chan struct{}) {
	w := l.w
	if !until.IsZero() {
		w.after(until.Sub(w.now), func() {})
	}
	w.block(func() bool { return len(changed) > 0 || !until.IsZero() && !w.now.Before(until) || ctx.Err() != nil })
	if len(changed) > 0 {
		<-changed
	}
}
